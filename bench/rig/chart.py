"""Draws the JSON of `measure` and of `memssa-bench time` as one SVG."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from . import llvm
from .host import Failure
from .manifest import BASELINES
from .measure import OPTIMIZED_SUFFIX

PANELS = {
    "executed": "Instructions executed",
    "reads": "Memory reads",
    "writes": "Memory writes",
    "wall_ratio": "Wall time: median and quartiles",
    "code_bytes": "Code size",
}
BLUE, PALE_BLUE, ORANGE, GREY, PINK = "#0b5cad", "#7fb8e6", "#e69f00", "#8a8f98", "#fbe3e1"
PALE_ORANGE, BROWN = "#f6d68b", "#8c510a"
PEERS = {
    "llvm-full": ("LLVM's memory passes, then Cranelift", PALE_ORANGE),
    llvm.BEFORE_CRANELIFT: ("LLVM -O2, then Cranelift", ORANGE),
    llvm.WITH_LLC: ("LLVM -O2 with its own back end", BROWN),
}

Figures = dict[str, float]


@dataclass(frozen=True)
class Series:
    """One colour of bar, with its figures by program."""

    label: str
    colour: str
    programs: dict[str, Figures]


def draw(
    measured: list[Path],
    no_inference: list[Path],
    time: list[Path],
    time_gvn: list[Path],
    output: Path,
) -> None:
    """The files of `measured` choose the programs, and a rule parts one file's from the next."""
    groups = [list(_ratios([path])) for path in measured]
    names = [name for group in groups for name in group]
    rules = list(accumulate(map(len, groups)))[:-1]
    ours = [
        (Series("memssa", BLUE, _ratios(measured)), measured),
        (Series("memssa without inference", PALE_BLUE, _ratios(no_inference)), no_inference),
    ]
    timed = [
        (Series("all passes", BLUE, _costs(time)), time),
        (Series("gvn,shield without inference", GREY, _costs(time_gvn)), time_gvn),
    ]
    code, cost = ([series for series, paths in kind if paths] for kind in (ours, timed))
    peers = [Series(*look, _ratios(measured, form)) for form, look in PEERS.items()]
    code += [series for series in peers if series.programs]
    for series, paths in [*ours, *timed]:
        if paths and (missing := [name for name in names if name not in series.programs]):
            raise Failure(f"no figures for {', '.join(missing)} in {', '.join(map(str, paths))}")

    with saved(output, size=(9, 2 + 0.2 * len(code) * len(names))) as figure:
        _panels(figure, names, rules, code, cost)


@contextmanager
def saved(output: Path, size: tuple[float, float]) -> Iterator[Figure]:
    """A figure to draw on, which is then written to `output`."""
    # The user's matplotlibrc must not change the bytes.
    matplotlib.rcdefaults()
    matplotlib.rc("font", size=9)
    matplotlib.rc("axes", titlesize=10)
    matplotlib.rc("legend", frameon=False)
    matplotlib.rc("svg", fonttype="none", hashsalt="yardstick")
    figure = Figure(figsize=size, layout="constrained", facecolor="white")
    yield figure
    try:
        figure.savefig(output, metadata={"Date": None})
    except (OSError, ValueError) as error:
        raise Failure(f"cannot write {output}: {error}") from error


@contextmanager
def _reading(path: Path, source: str) -> Iterator[str]:
    try:
        yield path.read_text()
    except (OSError, ValueError, TypeError) as error:
        raise Failure(f"{path}: {error}; expected the JSON of `{source}`") from error
    except KeyError as error:
        raise Failure(f"{path}: no {error}; expected the JSON of `{source}`") from error


def _ratios(paths: list[Path], form: str | None = None) -> dict[str, Figures]:
    """A form's figures, by default the optimiser's, over the baseline's in the same file."""
    found = {}
    for path in paths:
        with _reading(path, "yardstick measure --json --wall N --optimizer CMD") as text:
            rows = json.loads(text)["rows"]
            if failed := [row for row in rows if row["error"]]:
                raise Failure(f"{path}: {failed[0]['program']} {failed[0]['form']} failed")
            for name, language in {row["program"]: row["language"] for row in rows}.items():
                forms = {row["form"]: row["figures"] for row in rows if row["program"] == name}
                baseline = BASELINES[language]
                # LLVM is no peer for a program that is given as CLIF.
                if form and form not in forms:
                    continue
                new, old = forms[form or baseline + OPTIMIZED_SUFFIX], forms[baseline]
                found[name] = {key: new[key] / old[key] for key in PANELS}
                found[name] |= {key: new[key] for key in ("wall_ratio_q1", "wall_ratio_q3")}
    return found


def _costs(paths: list[Path]) -> dict[str, Figures]:
    """The time of memssa and Cranelift over that of Cranelift alone, from entries named PROGRAM.FORM."""
    found = {}
    for path in paths:
        with _reading(path, "memssa-bench time --json") as text:
            for entry in json.loads(text)["files"]:
                name = entry["name"].rpartition(".")[0]
                if name in found:
                    raise Failure(f"{path}: {name} is timed twice; give only its baseline form")
                found[name] = {"cost": entry["both_over_stock"]}
    return found


def _panels(
    figure: Figure, names: list[str], rules: list[int], code: list[Series], cost: list[Series]
) -> None:
    *panels, last = figure.subplots(2, 3, sharey=True).flat

    # One scale for all, so that a loss is as long as a win of the same size.
    ratios = [ratio for s in code for figures in s.programs.values() for ratio in figures.values()]
    left, right = min(*ratios, 0.9) - 0.02, max(*ratios, 1.1) + 0.02
    for axes, (key, title) in zip(panels, PANELS.items()):
        _bars(axes, title, names, rules, code, key)
        axes.set_xlim(left, right)
        axes.axvspan(1, right, color=PINK, linewidth=0, zorder=0)
        axes.annotate(
            "worse", (1, 1), (-2, -2), "axes fraction", "offset points",
            ha="right", va="top", color="#b3261e", fontsize=8,
        )  # fmt: skip
    _bars(last, "Compile time", names, rules, cost, "cost")
    last.set_yticks(range(len(names)), names)
    last.set_ylim(len(names) - 0.5, -1)

    figure.legend(
        handles=panels[0].containers, loc="outside upper center", ncols=3,
        title="Ratio to Cranelift alone at opt_level=speed; lower is better", title_fontsize=11,
    )  # fmt: skip
    figure.legend(handles=last.containers, loc="outside lower right", ncols=len(cost))


def _bars(
    axes: Axes,
    title: str,
    names: list[str],
    rules: list[int],
    series: list[Series],
    key: str,
) -> None:
    height = 0.78 / len(series)
    for index, one in enumerate(series):
        rows = [row for row, name in enumerate(names) if name in one.programs]
        places = [row + (index - (len(series) - 1) / 2) * height for row in rows]
        figures = [one.programs[names[row]] for row in rows]
        lengths = [found[key] - 1 for found in figures]
        axes.barh(places, lengths, height, 1, color=one.colour, label=one.label, zorder=2)
        if f"{key}_q1" in figures[0]:
            low, high = ([found[f"{key}_{q}"] for found in figures] for q in ("q1", "q3"))
            axes.hlines(places, low, high, color="black", linewidth=0.9, zorder=3)
    for rule in rules:
        axes.axhline(rule - 0.5, color=GREY, linewidth=0.7, linestyle="--")
    axes.axvline(1, color="black", linewidth=0.8, zorder=3)
    axes.set_title(title, loc="left")
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.grid(axis="x", color="#d8dbe0", linewidth=0.6)
    axes.tick_params(length=0)
    axes.set_frame_on(False)
