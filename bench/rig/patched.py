"""Fetches a published frontend of Cranelift, and makes copies of it with and without memssa."""

from __future__ import annotations

import json
import os
import re
import shutil
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

from .host import ROOT, Failure, cache_root, cached, digest, run

HOME = ROOT / "frontends"
MAIN_LINE = "0.135"

Edits = list[list[str]]


@dataclass(frozen=True)
class Frontend:
    """An entry of frontends.toml, which explains the fields."""

    name: str
    version: str
    line: str
    file: str
    embed: Edits
    trial: Edits
    extras: list[str]
    programs: dict[str, int]
    port: Edits = field(default_factory=list)
    features: list[str] = field(default_factory=list)

    @property
    def workspace(self) -> Path:
        """That of memssa for its line."""
        return ROOT.parent if self.line == MAIN_LINE else ROOT.parent / "lines" / self.line

    @property
    def dependency(self) -> str:
        is_main = self.line == MAIN_LINE
        package = "memssa" if is_main else f"memssa-cl{self.line.removeprefix('0.')}"
        path = json.dumps(str(self.workspace / ("crates/memssa" if is_main else "memssa")))
        return f'[dependencies.memssa]\npackage = "{package}"\npath = {path}\n'


def load() -> list[Frontend]:
    table = tomllib.loads((HOME / "frontends.toml").read_text())
    return [Frontend(name, **fields) for name, fields in table.items()]


@dataclass(frozen=True)
class Copy:
    """A frontend's sources, patched, with a driver."""

    frontend: Frontend
    folder: Path

    def cargo(self, *arguments: str) -> list[str]:
        """The command to run in `folder`. All copies share their dependencies' builds."""
        features = ["--features", ",".join(self.frontend.features)]
        return [
            "cargo",
            *arguments,
            *features,
            "--ignore-rust-version",
            "--target-dir",
            "../target",
        ]

    def driver(self) -> Path:
        name = f"driver-{self.folder.name}"
        run(self.cargo("build", "--release", "--bin", name), self.folder)
        return self.folder.parent / "target" / "release" / name


def copy(frontend: Frontend, with_memssa: bool) -> Copy:
    """Makes the copy, or finds it. Cargo notices for itself when memssa has changed."""
    own = [HOME / name for name in ("driver.rs", "glue.rs", f"{frontend.name}.rs")]
    key = digest(repr(frontend), str(ROOT), Path(__file__), *own)
    name = f"{frontend.name}-{'memssa' if with_memssa else 'stock'}-{key}"

    def build(folder: Path) -> None:
        shutil.copytree(_fetch(frontend), folder, dirs_exist_ok=True)
        # Cranelift is then of the very version that memssa is tested with.
        shutil.copy(frontend.workspace / "Cargo.lock", folder)
        version = r'(\[dependencies\.cranelift.*\]\nversion = )".*"'
        _edit(folder / "Cargo.toml", [[version, rf'\1"{frontend.line}"']])
        _edit(folder / frontend.file, frontend.port)
        (folder / "driver").mkdir()
        shutil.copy(HOME / "driver.rs", folder / "driver" / "main.rs")
        shutil.copy(HOME / f"{frontend.name}.rs", folder / "driver" / "frontend.rs")
        more = (
            f'[workspace]\n[[bin]]\nname = "driver-{name}"\npath = "driver/main.rs"\ntest = false\n'
        )
        if with_memssa:
            _edit(folder / frontend.file, frontend.embed + frontend.trial)
            shutil.copy(HOME / "glue.rs", folder / "src")
            _append(folder / "src" / "lib.rs", "mod glue;\n")
            more += frontend.dependency
        _append(folder / "Cargo.toml", more)

    return Copy(frontend, cached(cache_root() / "frontends" / name, build))


def environment(level: int | None, extra: str = "") -> dict[str, str]:
    return os.environ | {"MEMSSA_LEVEL": str(level), "MEMSSA_EXTRA": extra}


def _fetch(frontend: Frontend) -> Path:
    """Has Cargo download the package, and gives its sources."""
    run(["cargo", "info", f"{frontend.name}@{frontend.version}"], Path(os.sep))
    home = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo")
    for sources in home.glob(f"registry/src/*/{frontend.name}-{frontend.version}"):
        return sources
    raise Failure(f"Cargo left no sources of {frontend.name} in {home}")


def _edit(path: Path, edits: Edits) -> None:
    text = path.read_text()
    for old, new in edits:
        text, count = re.subn(old, new, text)
        if not count:
            raise Failure(f"`{old}` matches nothing in {path}")
    path.write_text(text)


def _append(path: Path, text: str) -> None:
    path.write_text(f"{path.read_text()}\n{text}")
