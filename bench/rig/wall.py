"""Times the rows of one program against its baseline, in a way that a noisy machine allows."""

from __future__ import annotations

import random
import time
from statistics import median, quantiles

from .forms import Build
from .host import Failure, execute
from .measure import Row


def time_rows(build: Build, rows: list[Row], rounds: int, timeout: float) -> None:
    """Adds wall times to the rows. A round runs each once, so a slow spell slows them all."""
    times: dict[str, list[float]] = {row.form: [] for row in rows}
    shuffler = random.Random(0)
    for _ in range(1 + rounds):
        for row in shuffler.sample(rows, len(rows)):
            if row.error or not row.executable:
                continue
            start = time.perf_counter()
            try:
                execute(build.target, row.executable, timeout)
            except Failure as failure:
                row.error = str(failure)
            times[row.form].append(1000 * (time.perf_counter() - start))

    # The first round only fills the file cache.
    timed = {row.form: times[row.form][1:] for row in rows if not row.error}
    baseline = timed.get(build.baseline)
    for row in rows:
        if baseline and (own := timed.get(row.form)):
            ratios = [new / old for new, old in zip(own, baseline)]
            q1, q2, q3 = quantiles(ratios, method="inclusive") if rounds > 1 else ratios * 3
            row.figures["wall_ms"] = median(own)
            row.figures |= {"wall_ratio": q2, "wall_ratio_q1": q1, "wall_ratio_q3": q3}
