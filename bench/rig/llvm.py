"""LLVM's whole `-O2` on a baseline, as two peers: before Cranelift, and with its own back end."""

from __future__ import annotations

import re
import shutil
from collections.abc import Callable
from pathlib import Path

from . import forms, stock
from .forms import Build
from .host import LLC, LLVM_SIZE, OPT, Command, cached, child_cpu_ms, digest, run
from .importer.module import Module
from .importer.normalise import normalise

# Vectors and lookup tables are off because the importer has neither; unrolling is off with them.
OPTIONS = [
    "-passes=default<O2>", "-vectorize-loops=false", "-vectorize-slp=false",
    "-disable-loop-unrolling", "-switch-to-lookup=false",
]  # fmt: skip
BEFORE_CRANELIFT, WITH_LLC = "llvm-O2", "llvm-O2-llc"
GLOBAL = re.compile(r"^(@\S+) = .*\n", re.MULTILINE)

# The static figures, and the linker's inputs.
Compiled = tuple[dict[str, float], Command]


def _optimized(build: Build) -> Path:
    def fill(directory: Path) -> None:
        shutil.copy(build.llvm(build.baseline), directory / "module.ll")
        forms.inline_in_place(directory / "module.ll", OPTIONS)

    return cached(build.directory / f"O2-{digest(*OPTIONS)}", fill) / "module.ll"


def _before_cranelift(build: Build, code: Path) -> Compiled:
    module = Module(normalise(_optimized(build).read_text()))
    translated, _ = forms.translate_all(module)

    # A function that has stopped translating keeps its body from the baseline.
    bodies = re.split(r"(?m)^(?=function )", build.clif(build.baseline).read_text())[1:]
    functions = {body[body.index("%") + 1 : body.index("(")]: body for body in bodies}
    fallbacks = functions.keys() - translated.keys()
    functions |= {name: function.clif for name, function in translated.items()}
    clif = code.with_name("out.clif")
    clif.write_text("\n".join(functions.values()))

    # The shared support object lacks the strings and the variadic calls that are new.
    shared = Module((build.directory / "support.ll").read_text())
    known = set(GLOBAL.findall(shared.preamble))
    added = {line[1]: line[0] for line in GLOBAL.finditer(module.preamble) if line[1] not in known}
    for function in translated.values():
        added |= {k: v for k, v in function.thunks.items() if k not in shared.functions}
    extra = code.with_name("extra.ll")
    extra.write_text("".join(added.values()))

    figures = stock.compile_clif(build.target, clif, code) | {"fallbacks": len(fallbacks)}
    return figures, [code, *build.support, "-O2", extra]


def _llc(build: Build, code: Path) -> Command:
    return [LLC, "-O2", "-relocation-model=static", "-filetype=obj", _optimized(build), "-o", code]


def _with_llc(build: Build, code: Path) -> Compiled:
    run(_llc(build, code))
    sizes = re.findall(r"(?m)^\.text\S* +(\d+)", run([LLVM_SIZE, "-A", code]).stdout)
    # The module defines the globals again. The linker keeps the first, the support object's.
    inputs: Command = ["-Wl,--allow-multiple-definition", *build.support, code]
    return {"code_bytes": sum(map(int, sizes))}, inputs


def costs(build: Build, translated: Path, scratch: Path) -> dict[str, float]:
    """Each form's compile time over Cranelift's on the baseline, without parsing or verifying.

    `translated` is the directory in which `llvm-O2` was measured.
    """
    code, source = scratch / "code.o", scratch / "module.ll"
    source.write_text(build.llvm(build.baseline).read_text().replace(" alwaysinline ", " "))
    quiet: Command = [OPT, "-disable-output", "-disable-verify"]

    def net_ms(command: Command, module: Path) -> float:
        start = child_cpu_ms()
        run(command)
        middle = child_cpu_ms()
        run([*quiet, "-passes=no-op-module", module])
        return (middle - start) - (child_cpu_ms() - middle)

    def cranelift_ms(clif: Path) -> float:
        return stock.compile_clif(build.target, clif, code)["compile_ms"]

    alone = cranelift_ms(build.clif(build.baseline))
    mid_end = net_ms([*quiet, *OPTIONS, source], source)
    back_end = net_ms([*_llc(build, code), "-disable-verify"], _optimized(build))
    return {
        BEFORE_CRANELIFT: (mid_end + cranelift_ms(translated / "out.clif")) / alone,
        WITH_LLC: (mid_end + back_end) / alone,
    }


FORMS: dict[str, Callable[[Build, Path], Compiled]] = {
    BEFORE_CRANELIFT: _before_cranelift,
    WITH_LLC: _with_llc,
}
