"""What each load failure in a log reveals, and what it leaves open."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.frameworks.framework import Framework
from abicheck_ops.logs.refusals import REFUSALS
from abicheck_ops.logs.scanner import MOST_FAILURES, Message, Scan
from abicheck_ops.logs.symbols import read_symbol
from abicheck_ops.result import Fix
from abicheck_ops.symbols.accelerators import is_driver_library, is_gpu_library
from abicheck_ops.symbols.demangle import demangle


@dataclass(frozen=True)
class Failure:
    library: str | None
    symbol: str | None
    demangled: str | None
    missing_library: str | None
    missing_version: str | None
    exported_by: tuple[str, ...]
    message: str
    fixes: tuple[Fix, ...]


@dataclass(frozen=True)
class Harmless:
    message: str
    count: int


@dataclass(frozen=True)
class Explanation:
    schema_version: int
    failures: tuple[Failure, ...]
    harmless: tuple[Harmless, ...]


class WordedExplanation(NamedTuple):
    """The JSON's values, and beside them what the text also needs."""

    public: Explanation
    parts: Sequence[Sequence[str]]  # of each failure's message: a headline, then sentences
    has_crash: bool


def explain(scan: Scan, catalog: Catalog) -> WordedExplanation:
    found = [_failure(message, scan, catalog) for message in _distinct(scan)[:MOST_FAILURES]]
    harmless = tuple(Harmless(*pair) for pair in scan.harmless.items())
    public = Explanation(1, tuple(failure for failure, _ in found), harmless)
    return WordedExplanation(public, [parts for _, parts in found], scan.has_crash)


def _distinct(scan: Scan) -> list[Message]:
    """Drops a message that is only a part of another, since a log may cut a line short."""
    by_name = scan.messages

    def is_part_of(part: Message, whole: Message) -> bool:
        if part == whole or not (part.symbol and whole.symbol):
            return False
        is_cut = part.symbol.startswith("_Z") and demangle(part.symbol) == part.symbol
        same = whole.symbol.startswith(part.symbol) if is_cut else whole.symbol == part.symbol
        return same and part.library in (None, whole.library)

    return [by_name[key] for key in by_name if not any(is_part_of(key, other) for other in by_name)]


def _failure(message: Message, scan: Scan, catalog: Catalog) -> tuple[Failure, list[str]]:
    exported_by: tuple[str, ...] = ()
    remedies: list[Fix] = []
    who = message.library or "a library"
    if message.symbol:
        reading = read_symbol(message.symbol, scan.versions, catalog)
        parts = [f"{who} has an undefined symbol", *reading.sentences]
        exported_by, remedies = reading.exported_by, reading.fixes
    elif message.version:
        provider = message.missing_library or "the library that defines it"
        parts = [
            f"{who} needs version {message.version}, which {provider} does not have",
            "That copy is older than the one that it was built with, and it is the one that won.",
        ]
        update = f"update {provider}"
        if message.version.startswith("GLIBC_"):  # Replacing libc alone breaks the system.
            update = "run it on a newer Linux distribution"
        remedies = [Fix(f"{update}, or rebuild with an older toolchain")]
    elif message.refusal:
        parts = [f"the loader refused {who} ({message.refusal})", REFUSALS[message.refusal]]
    elif message.operator:
        parts = [
            f"PyTorch has no operator {message.operator}",
            "Most often the library that defines it did not load, and its package hid the reason.",
            "This line cannot settle the cause.",
        ]
    else:
        name = message.missing_library or ""
        parts = [f"{name} was not found", *_about_library(name, scan, catalog.frameworks)]
    is_missing = message.missing_library and not message.version
    failure = Failure(
        message.library,
        message.symbol,
        message.symbol and demangle(message.symbol),
        message.missing_library if is_missing else None,
        message.version,
        exported_by,
        " ".join((f"{parts[0]}.", *parts[1:])),
        (_settle(message), *remedies),
    )
    return failure, parts


def _about_library(path: str, scan: Scan, frameworks: Sequence[Framework]) -> Iterator[str]:
    name = os.path.basename(path)
    for framework in frameworks:
        if not framework.libraries.fullmatch(name):
            continue
        title, seen = framework.title, scan.versions.get(framework.key)
        major = re.search(r"\.so\.(\d+)", name)
        if is_gpu_library(name):
            yield f"Only a GPU build of {title} has it: the op is for one, and this {title} is not."
        elif major and seen and seen.version.partition(".")[0] != major[1]:
            yield f"The op was built for {title} {major[1]}, and the log shows {seen.version}."
        else:
            yield f"It is part of {title}{f' {major[1]}' if major else ''}, whose import loads it."
            yield (
                f"Either the op was opened before `import {framework.module}`, or another "
                "major release is installed, or none; this line cannot tell which."
            )
        return
    if is_driver_library(name):
        yield "It comes with the GPU driver, so the job or its container had no GPU."
    elif "/" in path:
        yield "There is no file at that path."
    else:
        yield "The line does not say which library needs it, or where the loader looked."


def _settle(message: Message) -> Fix:
    """The command that has the files to go on."""
    command = ["abicheck", "check"]
    if message.library and message.library.startswith("/"):
        site = re.match(r".*/(site|dist)-packages(?=/)", message.library)
        command.append(site[0] if site else message.library)
    elif not (message.symbol or message.operator):
        command.append("--all")
    text = "get the whole cause, and a fix, from the files of the environment that failed"
    return Fix(text, shlex.join(command))
