"""Counts what a program executes: under cachegrind on the host, and under qemu elsewhere."""

from __future__ import annotations

import shutil
import tempfile
from pathlib import Path

from .host import (
    CLANG,
    DRIVERS,
    Command,
    Failure,
    Target,
    cache_root,
    cached,
    digest,
    execute,
    run,
    which,
)

PLUGIN = DRIVERS / "qemu-count.c"
SOURCES = [Path(__file__), PLUGIN]
SLOWDOWN = 50
EVENTS = {"Ir": "executed", "Dr": "reads", "Dw": "writes"}

Counted = tuple[str, dict[str, float]]


def count(target: Target, program: Path, timeout: float, accesses: bool) -> Counted:
    """The program's output and its counts. Cachegrind's profile is left beside the program."""
    # The length of a program's path shifts its heap and stack, and so its counts.
    with tempfile.TemporaryDirectory() as directory:
        copy = Path(shutil.copy(program, directory))
        if target.is_native:
            return _cachegrind(target, copy, timeout * SLOWDOWN, accesses, program.parent)
        return _qemu(target, copy, timeout * SLOWDOWN)


def _cachegrind(
    target: Target, program: Path, timeout: float, accesses: bool, keep: Path
) -> Counted:
    profile = keep / "cachegrind.out"
    output = execute(target, program, timeout, _valgrind(profile.name, accesses))
    shutil.move(program.with_name(profile.name), profile)
    return output, _totals(profile)


def instructions(command: Command, environment: dict[str, str]) -> int:
    """How many a command of the host executes."""
    with tempfile.NamedTemporaryFile() as profile:
        run([*_valgrind(profile.name, accesses=False), *command], env=environment)
        return int(_totals(Path(profile.name))["executed"])


def _valgrind(profile: str, accesses: bool) -> list[str]:
    return [
        which("valgrind"), "--tool=cachegrind", "--vgdb=no",
        f"--cache-sim={'yes' if accesses else 'no'}", f"--cachegrind-out-file={profile}",
    ]  # fmt: skip


def _totals(profile: Path) -> dict[str, float]:
    lines = dict(line.split(":", 1) for line in profile.read_text().splitlines() if ":" in line)
    events = dict(zip(lines["events"].split(), map(int, lines["summary"].split())))
    return {key: events[event] for event, key in EVENTS.items() if event in events}


def _qemu(target: Target, program: Path, timeout: float) -> Counted:
    def build(directory: Path) -> None:
        run([CLANG, "-O2", "-shared", "-fPIC", PLUGIN, "-o", directory / "count.so"])

    plugin = cached(cache_root() / f"qemu-count-{digest(PLUGIN)}", build) / "count.so"
    total = program.with_name("executed.txt")
    qemu = [*target.emulator, "-plugin", str(plugin), "-d", "plugin", "-D", total.name]
    output = execute(target, program, timeout, qemu)
    try:
        return output, {"executed": int(total.read_text())}
    except (OSError, ValueError) as error:
        raise Failure(f"qemu's plugin left no count: {error}") from error
