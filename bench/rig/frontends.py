"""Runs the tests and some programs of published frontends, with and without memssa."""

from __future__ import annotations

import random
import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median, quantiles

from . import counting, patched, report
from .host import CLANG, Failure, run
from .patched import Copy, Frontend

OBJCOPY = "llvm-objcopy-22"
TESTED_LEVELS = (1, 2, 3)
COMPILES = 5


def verdicts(copy: Copy, level: int | None) -> dict[str, str]:
    """What became of each of a frontend's own tests."""
    run(copy.cargo("test", "--no-run"), copy.folder)
    result = subprocess.run(
        copy.cargo("test", "--no-fail-fast"), cwd=copy.folder, env=patched.environment(level),
        stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", check=False,
    )  # fmt: skip
    found = re.findall(r"(?m)^test (.*) \.\.\. (ok|FAILED|ignored)", result.stdout)
    seen: dict[str, str] = {}
    for name, verdict in sorted(found):
        # Two files of tests may use one name, and a doctest's has its line, which a patch moves.
        name = re.sub(r" \(line \d+\)", "", name)
        while name in seen:
            name += " again"
        seen[name] = verdict
    if "ok" not in seen.values():
        raise Failure(f"no test of {copy.frontend.name} passes\n{result.stderr[-2000:]}")
    return seen


def test(frontend: Frontend) -> bool:
    """Says whether every test ends as it does without memssa."""
    stock = verdicts(patched.copy(frontend, with_memssa=False), None)
    counts = {verdict: list(stock.values()).count(verdict) for verdict in ("ok", "FAILED")}
    print(f"{frontend.name}: {counts['ok']} tests pass and {counts['FAILED']} fail without memssa")
    is_same = True
    for level in TESTED_LEVELS:
        ours = verdicts(patched.copy(frontend, with_memssa=True), level)
        differ = sorted(name for name in stock | ours if stock.get(name) != ours.get(name))
        print(f"  at O{level}: {f'THESE DIFFER: {differ}' if differ else 'the same'}", flush=True)
        is_same &= not differ
    return is_same


@dataclass
class Row:
    """One program, compiled in one way."""

    name: str
    command: list[str | Path]
    environment: dict[str, str]
    results: set[str] = field(default_factory=set)
    compile_times: list[int] = field(default_factory=list)
    run_times: list[int] = field(default_factory=list)

    def time(self, rounds: int) -> None:
        output = run([*self.command, str(rounds), str(COMPILES)], env=self.environment).stdout
        compiling, running, result = output.splitlines()
        self.compile_times.append(int(compiling))
        self.run_times.append(int(running))
        self.results.add(result)

    def instructions(self, rounds: int) -> int:
        """Those of the run alone."""
        commands = ([*self.command, str(count), "1"] for count in (rounds, 0))
        whole, idle = (counting.instructions(command, self.environment) for command in commands)
        return whole - idle


def _rows(frontend: Frontend, program: Path) -> list[Row]:
    stock, ours = (patched.copy(frontend, with_memssa).driver() for with_memssa in (False, True))
    ways = [(level, "") for level in (1, 2, 3)] + [(3, extra) for extra in frontend.extras]
    return [Row("stock", [stock, program], patched.environment(None))] + [
        Row(f"O{level} {extra}".strip(), [ours, program], patched.environment(level, extra))
        for level, extra in ways
    ]


def _loadable(source: Path, scratch: Path) -> Path:
    """The program as its frontend reads it, which for C is unoptimised eBPF."""
    if source.suffix != ".c":
        return source
    code = scratch / f"{source.stem}.bpf"
    run([CLANG, "--target=bpf", "-O0", "-c", source, "-o", code])
    run([OBJCOPY, "--output-target=binary", "--only-section=.text", code])
    return code


def _spread(new: list[int], old: list[int]) -> str:
    ratios = [a / b for a, b in zip(new, old)]
    low, _, high = quantiles(ratios, method="inclusive")
    return f"{median(ratios):.2f} ({low:.2f}-{high:.2f})"


def measure(frontends: list[Frontend], repeats: int, scratch: Path) -> bool:
    """Prints each program's ratios to stock, and says whether all gave stock's result."""
    lines = [["frontend", "program", "memssa", "output", "instrs", "wall", "compile"]]
    for frontend in frontends:
        for name, rounds in frontend.programs.items():
            rows = _rows(frontend, _loadable(patched.HOME / name, scratch))
            shuffler = random.Random(0)
            for _ in range(repeats):
                for row in shuffler.sample(rows, len(rows)):
                    row.time(rounds)
            stock, *others = rows
            baseline = stock.instructions(rounds)
            for row in others:
                lines.append([
                    frontend.name, Path(name).stem, row.name,
                    "ok" if row.results == stock.results else "WRONG",
                    f"{row.instructions(rounds) / baseline:.3f}",
                    _spread(row.run_times, stock.run_times),
                    _spread(row.compile_times, stock.compile_times),
                ])  # fmt: skip
    print(report.table(lines, text_columns=4))
    return not any("WRONG" in line for line in lines)
