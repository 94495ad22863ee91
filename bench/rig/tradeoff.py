"""Draws the means of `levels`: run time against compile time."""

from __future__ import annotations

from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from . import chart, llvm, report
from .levels import LEVELS
from .manifest import BASELINES
from .measure import Row

TITLES = {"c": "C", "rust": "Rust"}
# Each point's label, and on which side of it that stands.
LABELS = {
    **{level: (level, "right") for level in LEVELS},
    llvm.BEFORE_CRANELIFT: ("LLVM -O2,\nthen Cranelift", "left"),
    llvm.WITH_LLC: ("LLVM -O2 with\nits back end", "left"),
}
STOCK = {"compile_ratio": 1.0, "wall_ratio": 1.0, "executed": 1.0}
TICKS = [1, 2, 5, 10, 20, 50]


def draw(rows: list[Row], output: Path) -> None:
    with chart.saved(output, size=(9, 3.8)) as figure:
        _panels(figure, [row for row in rows if row.in_means and row.language in TITLES])


def _panels(figure: Figure, rows: list[Row]) -> None:
    languages = list(dict.fromkeys(row.language for row in rows))
    panels = figure.subplots(1, len(languages), sharey=True, squeeze=False)[0]
    for axes, language in zip(panels, languages):
        own = [row for row in rows if row.language == language]
        _point(axes, STOCK, "Cranelift alone", "right", chart.GREY)
        for form, (label, side) in LABELS.items():
            colour = chart.BLUE if form in LEVELS else chart.ORANGE
            _point(axes, report.mean(own, form, BASELINES[language]), label, side, colour)
        axes.set_title(TITLES[language], loc="left")
        axes.set_xscale("log")
        axes.set_xticks(TICKS, [f"{tick}×" for tick in TICKS])
        axes.xaxis.set_minor_locator(NullLocator())
        axes.set(xlabel="compile time", xlim=(0.8, 60), ylim=(0, 1.1))
        axes.grid(color="#d8dbe0", linewidth=0.6)
        axes.tick_params(length=0)
        axes.set_frame_on(False)
    panels[0].set_ylabel("run time")
    figure.legend(
        panels[0].lines[:2], ["wall time", "instructions"], loc="outside upper center", ncols=2,
        title="Ratios to Cranelift alone at opt_level=speed; lower is better",
    )  # fmt: skip


def _point(axes: Axes, mean: dict[str, float], label: str, side: str, colour: str) -> None:
    cost, wall = mean["compile_ratio"], mean["wall_ratio"]
    axes.plot(cost, wall, "o", color=colour, zorder=3)
    axes.plot(cost, mean["executed"], "_", color=colour, markersize=9, zorder=3)
    offset, align = (8, "left") if side == "right" else (-8, "right")
    axes.annotate(
        label, (cost, wall), (offset, 0), textcoords="offset points", ha=align, va="center"
    )
