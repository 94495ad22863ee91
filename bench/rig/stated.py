"""Passes on what clang and rustc say of constant globals and `noalias` arguments, as facts."""

from __future__ import annotations

import re
from collections.abc import Iterator

from .forms import Build
from .importer import abi
from .importer.module import Function, Module
from .importer.normalise import normalise
from .importer.operands import float_bits
from .importer.tokens import Cursor
from .importer.types import Type, Unsupported

CONSTANT = re.compile(r"^@(\w+) = (?!external|extern_weak)[\w ]*\bconstant (.*)$", re.MULTILINE)
SYMBOL_USE = re.compile(r"= symbol (?:colocated )?%(\w+)")
FIRST_BLOCK = re.compile(r"^(function %(\w+)\(.*?)^(?=block)", re.MULTILINE | re.DOTALL)
ESCAPE = re.compile(rb"\\(\\|[0-9A-F]{2})")
CLOSERS = {"[": "]", "{": "}", "<": ">"}


def with_facts(build: Build, form: str) -> str:
    """The text of a form, with the facts added as comments."""
    clif = build.clif(form).read_text()
    module = Module(normalise(build.stated.read_text()))
    used = set(SYMBOL_USE.findall(clif))
    constants = [
        f"; memssa: %{name} constant{_known_bytes(Cursor(definition, module.types))}\n"
        for name, definition in CONSTANT.findall(module.preamble)
        if name in used
    ]

    def add_exclusive(match: re.Match[str]) -> str:
        indices = ", ".join(map(str, _exclusive(module, module.functions[match[2]])))
        return match[1] + (f"    ; memssa: function exclusive({indices})\n" if indices else "")

    return "".join(constants) + FIRST_BLOCK.sub(add_exclusive, clif)


def _exclusive(module: Module, function: Function) -> Iterator[int]:
    """The positions of the `noalias` arguments among the CLIF parameters."""
    cursor = Cursor(function.header, module.types)
    cursor.attributes()
    cursor.type()
    cursor.expect("@" + function.name, "(")
    arguments = []
    for _ in cursor.items(")"):
        type_, attributes = cursor.type(), cursor.attributes()
        cursor.take()
        arguments.append(abi.Argument(type_, attributes, []))
        if attributes.noalias and not attributes.byval:
            yield len(abi.parameters(arguments)) - 1


def _known_bytes(cursor: Cursor) -> str:
    """The `bytes` words for an initialiser, up to anything in it that cannot be read."""
    runs: list[tuple[int, bytearray]] = []
    try:
        for offset, data in _pieces(cursor, cursor.type(), 0):
            if runs and runs[-1][0] + len(runs[-1][1]) == offset:
                runs[-1][1].extend(data)
            elif data:
                runs.append((offset, bytearray(data)))
    except Unsupported:
        pass
    return "".join(f" bytes({offset}, {data.hex()})" for offset, data in runs)


def _pieces(cursor: Cursor, type_: Type, offset: int) -> Iterator[tuple[int, bytes]]:
    token = cursor.take()
    if token == "c":
        yield offset, ESCAPE.sub(_unescape, cursor.take()[1:-1].encode())
    elif token in ("zeroinitializer", "null"):
        yield offset, bytes(type_.size)
    elif token in CLOSERS and type_.is_aggregate:
        is_packed = token == "<" and cursor.accept("{")
        for index, _ in enumerate(cursor.items("}" if is_packed else CLOSERS[token])):
            yield from _pieces(cursor, cursor.type(), offset + type_.member(index)[0])
        if is_packed:
            cursor.expect(">")
    elif token[0] in "-0123456789" and type_.kind in ("int", "float"):
        bits = float_bits(token, type_) if type_.kind == "float" else int(token)
        yield offset, (bits % (1 << type_.bits)).to_bytes(type_.size, "little")
    elif token[0] != "@" and token not in ("undef", "poison"):
        raise Unsupported(f"constant {token}")


def _unescape(match: re.Match[bytes]) -> bytes:
    return b"\\" if match[1] == b"\\" else bytes.fromhex(match[1].decode())
