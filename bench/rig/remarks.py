"""Ranks the reasons that loads and stores outlive memssa by how often those accesses run.

Each instruction of the input gets its line number as its source location. memssa preserves
locations, so each access of the output leads back to a line, and so to the remark on that line.
"""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from . import stock
from .forms import Build
from .host import DRIVERS, Failure, execute, run
from .measure import EXECUTABLE, check_output
from .report import table

INSTRUCTION = re.compile(r" +(?!(ss|gv|sig|fn|const|region)\d+ =)\w")
ACCESS = re.compile(
    r" +(?:@(?P<origin>[0-9a-f]+) +)?"
    r"(?P<text>(?:v\d+ = )?[usi]?(?P<kind>load|store)[\dx]*\b[^;]*?) *(?:;.*)?"
)
REMARK = re.compile(
    r".*?:(?P<line>\d+): `.*?` at @\w+ "
    r"(?:was removed by (?P<rewrite>.*)|stays: (?P<reason>[^:]*)(?:: (?P<blocker>.*))?)"
)
NO_REMARK = "memssa made it from another instruction"
COUNTS = "counts.txt"


@dataclass(frozen=True)
class Site:
    """A load or store of the output. The blocker is quoted from the input."""

    count: int
    kind: str
    function: str
    line: int
    instruction: str
    reason: str
    blocker: str


@dataclass(frozen=True)
class Profile:
    """The sites that ran, hottest first."""

    program: str
    language: str
    sites: list[Site]


def profile(build: Build, optimizer: list[str], timeout: float, scratch: Path) -> Profile:
    directory = scratch / f"{build.name}.remarks"
    directory.mkdir(parents=True, exist_ok=True)
    source, output = directory / "in.clif", directory / "out.clif"
    source.write_text(_with_locations(build.clif(build.baseline).read_text()))
    options = ["--remarks", "--target", build.target.triple]
    remarks = _parse(run([*optimizer, *options, source, "-o", output], timeout=timeout).stderr)

    lines = output.read_text().splitlines()
    counts = iter(_count(build, lines, directory, timeout))
    sites, function = [], ""
    for number, line in enumerate(lines, 1):
        if header := re.match(r"function %(\w+)", line):
            function = header[1]
        elif (access := ACCESS.fullmatch(line)) and (count := next(counts)):
            why = remarks.get(int(access["origin"] or "0", 16), (NO_REMARK, ""))
            sites.append(Site(count, access["kind"], function, number, access["text"], *why))
            lines[number - 1] += f"  ; ran {count} times: {why[0]}"
    output.write_text("\n".join(lines) + "\n")
    return Profile(build.name, build.language, sorted(sites, key=lambda site: -site.count))


def _with_locations(clif: str) -> str:
    return "".join(
        f"@{number:04x}{line}" if INSTRUCTION.match(line) else line
        for number, line in enumerate(clif.splitlines(keepends=True), 1)
    )


def _parse(remarks: str) -> dict[int, tuple[str, str]]:
    """The reason and the blocker, by line of the input."""
    found = {}
    for remark in filter(None, map(REMARK.fullmatch, remarks.splitlines())):
        reason = remark["reason"] or f"it was moved or replaced by {remark['rewrite']}"
        found[int(remark["line"])] = (reason, re.sub(r" at @\w+", "", remark["blocker"] or ""))
    if not found:
        raise Failure("the optimiser printed no remarks in the form of `memssa opt --remarks`")
    return found


def _count(build: Build, lines: list[str], directory: Path, timeout: float) -> list[int]:
    """Runs the program with a counter before each access, and checks its output."""
    counted, sites = [], 0
    for function in re.split(r"(?m)^(?=function )", "\n".join(lines)):
        value, symbol = _unused("v", function), _unused("gv", function)
        for line in function.splitlines():
            if ACCESS.fullmatch(line):
                base, old, one, new = (f"v{value + i}" for i in range(4))
                counted += [
                    f"    {base} = symbol_value.i64 gv{symbol}",
                    f"    {old} = load.i64 notrap {base}+{8 * sites}",
                    f"    {one} = iconst.i64 1",
                    f"    {new} = iadd {old}, {one}",
                    f"    store notrap {new}, {base}+{8 * sites}",
                ]
                value, sites = value + 4, sites + 1
            counted.append(line)
            if line.startswith("function "):
                counted.append(f"    gv{symbol} = symbol colocated %yardstick_counters")

    clif, code = directory / "counted.clif", directory / "counted.o"
    clif.write_text("\n".join(counted) + "\n")
    stock.compile_clif(build.target, clif, code)
    defines = [f"-DSITES={sites}", f'-DOUTPUT="{COUNTS}"']
    program = directory / EXECUTABLE
    build.target.link([code, *defines, DRIVERS / "counters.c", *build.support], program)
    (directory / COUNTS).unlink(missing_ok=True)
    check_output(build, execute(build.target, program, timeout))
    if not (directory / COUNTS).exists():
        raise Failure(f"{build.name} ended without running destructors, so it left no counts")
    return list(map(int, (directory / COUNTS).read_text().split()))


def _unused(prefix: str, function: str) -> int:
    return 1 + max(map(int, re.findall(rf"\b{prefix}(\d+)\b", function)), default=-1)


def ranking(profiles: list[Profile], kind: str) -> str:
    """Each reason's share of the executed loads or stores. A language is its programs' mean."""
    columns: list[tuple[str, str, dict[str, float]]] = []
    for language in dict.fromkeys(profile.language for profile in profiles):
        own = []
        for profile in (profile for profile in profiles if profile.language == language):
            counts: Counter[str] = Counter()
            for site in (site for site in profile.sites if site.kind == kind):
                counts[site.reason] += site.count
            own.append({reason: count / counts.total() for reason, count in counts.items()})
            columns.append((profile.program, f"{counts.total() / 1e6:.1f}", own[-1]))
        means = {r: fmean(shares.get(r, 0) for shares in own) for found in own for r in found}
        columns.append((f"all {language}", "", means))

    names, totals, shares = zip(*columns)
    weights = {r: sum(column.get(r, 0) for column in shares) for found in shares for r in found}
    lines = [
        [reason, *(f"{column[reason]:.1%}" if reason in column else "" for column in shares)]
        for reason in sorted(weights, key=lambda reason: -weights[reason])
    ]
    return table([[f"why a {kind} stays", *names], *lines, ["executed, in millions", *totals]])


def hottest(profile: Profile, limit: int) -> str:
    """The first sites, with their shares of the program's executed loads and stores together."""
    total = sum(site.count for site in profile.sites)
    lines = [f"{profile.program}:"]
    for site in profile.sites[:limit]:
        lines += [
            f"{site.count / total:6.1%}  {site.function}, line {site.line}: {site.instruction}",
            f"        {site.reason}{site.blocker and ': '}{site.blocker}",
        ]
    return "\n".join(lines)
