"""Builds a program that is given as CLIF: its C driver, and its output with no optimiser."""

from __future__ import annotations

from pathlib import Path

from . import stock
from .host import DRIVERS, Target, cache_root, cached, digest, execute, run
from .manifest import ClifProgram

DRIVER = "driver.o"


def build(program: ClifProgram, target: Target, timeout: float) -> Path:
    """Returns a directory with the one form and the driver, below one with `expected.txt`."""

    def fill(directory: Path) -> None:
        forms = directory / "forms"
        forms.mkdir()
        clif = forms / f"{program.name}.{program.baseline}.clif"
        clif.write_text(program.clif_source)
        source, code, plain = (directory / name for name in ("driver.c", "plain.o", "plain"))
        source.write_text(program.driver_source)
        run([*target.clang, "-O2", f"-I{DRIVERS}", "-c", source, "-o", forms / DRIVER])
        stock.compile_clif(target, clif, code, "none")
        target.link([code, forms / DRIVER], plain)
        (directory / "expected.txt").write_text(execute(target, plain, timeout))

    key = digest(repr(program), Path(__file__), DRIVERS / "corpus.h", stock.binary())
    return cached(cache_root() / f"{program.name}-{target.name}-{key}", fill) / "forms"
