"""Measures memssa's levels beside LLVM's `-O2`, in run time and in compile time."""

from __future__ import annotations

import json
from concurrent.futures import Executor, Future
from dataclasses import replace
from pathlib import Path
from statistics import median

from . import llvm, measure
from .forms import Build
from .host import run
from .measure import Row, Settings

LEVELS = ["O1", "O2", "O3"]
# How often each level is timed.
RUNS = 3


def start(build: Build, timeout: float, scratch: Path, pool: Executor) -> dict[str, Future[Row]]:
    """Starts to check and count the baseline, each level, and LLVM where it is a peer."""
    settings = Settings([], ["none"], set_level=True, count=True, accesses=False, timeout=timeout)
    rows = {build.baseline: pool.submit(measure.measure_peer, build, build.baseline, settings)}
    for level in LEVELS:
        ours = replace(settings, optimizer=["memssa", "opt", f"-{level}"])
        rows[level] = pool.submit(
            measure.measure_optimized, build, build.baseline, "none", ours, scratch / level
        )
    for form in llvm.FORMS if build.is_imported else []:
        rows[form] = pool.submit(measure.measure_peer, build, form, settings)
    return rows


def time_compiles(build: Build, rows: list[Row], scratch: Path) -> None:
    """Gives each row the time that it takes to compile, over that of Cranelift alone."""
    ratios = {build.baseline: 1.0} | {level: _cost(build, level) for level in LEVELS}
    programs = {row.form: row.executable for row in rows}
    if program := programs.get(llvm.BEFORE_CRANELIFT):
        ratios |= llvm.costs(build, program.parent, scratch)
    for row in rows:
        if not row.error and row.form in ratios:
            row.figures["compile_ratio"] = ratios[row.form]


def _cost(build: Build, level: str) -> float:
    command = ["memssa-bench", "time", "--json", f"-{level}", str(build.clif(build.baseline))]
    return median(float(json.loads(run(command).stdout)["both_over_stock"]) for _ in range(RUNS))
