"""Gives each failure in a log its cause and its fixes."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Sequence
from typing import BinaryIO, NamedTuple

from abicheck_ops.abi.demangle import demangle
from abicheck_ops.explanations.advisers import ADVISERS
from abicheck_ops.explanations.case import Case, Log, Reading
from abicheck_ops.explanations.libraries import read_missing_library, read_missing_version
from abicheck_ops.explanations.symbols import read_symbol
from abicheck_ops.logs import scanner
from abicheck_ops.logs.loader_messages import Message
from abicheck_ops.logs.scanner import MOST_FAILURES, Scan
from abicheck_ops.result import Explanation, Failure, Fix, Harmless
from abicheck_ops.session import Session


class WordedFailure(NamedTuple):
    public: Failure
    headline: str
    sentences: Sequence[str]
    remedies: Sequence[Fix]
    check: Fix | None  # The JSON has it first among the fixes, and the text has it last.


class WordedExplanation(NamedTuple):
    public: Explanation
    failures: Sequence[WordedFailure]
    has_crash: bool


def explain_log(stream: BinaryIO, name: str, session: Session) -> WordedExplanation:
    return explain_scan(scanner.scan(stream, name, session.catalog), session)


def explain_scan(scan: Scan, session: Session) -> WordedExplanation:
    log = Log(scan.shown, session)
    cases = [Case(sighting, log) for sighting in scan.sightings.values()]
    cases = list(_distinct(cases))
    failures = [_failure(case) for case in cases[:MOST_FAILURES]]
    harmless = tuple(Harmless(*pair) for pair in scan.harmless.items())
    public = Explanation(1, tuple(failure.public for failure in failures), harmless)
    return WordedExplanation(public, failures, scan.has_crash)


def _distinct(cases: Sequence[Case]) -> Iterator[Case]:
    """Leaves out the messages that follow from another, and those that the log has cut short."""
    failed = set()
    with_symbols = []
    for case in cases:
        if not case.is_consequence:
            failed.add(case.package or case.module)
        if case.message.symbol:
            with_symbols.append(case.message.without_folders)
    for case in cases:
        if case.is_consequence and (case.package or case.module or "") in failed:
            continue
        if case.message.symbol and _is_part_of(case.message.without_folders, with_symbols):
            continue
        yield case


def _is_part_of(part: Message, messages: Sequence[Message]) -> bool:
    """Whether another of these messages says all that this one does."""
    symbol = part.symbol or ""
    is_cut = symbol.startswith("_Z") and demangle(symbol) == symbol
    for whole in messages:
        has_symbol = whole.symbol == symbol or (is_cut and (whole.symbol or "").startswith(symbol))
        if not has_symbol or whole == part:
            continue
        has_version = part.version in (None, whole.version)
        has_library = not part.library or f"/{whole.library}".endswith(f"/{part.library}")
        if has_version and has_library:
            return True
    return False


def _failure(case: Case) -> WordedFailure:
    message = case.message
    kind, headline = _kind_and_headline(case)
    sentences, remedies = _reading(case)
    check = _check(case)
    fixes = list(remedies)
    if check:
        fixes.insert(0, check)
    failure = Failure(
        message.library,
        message.symbol,
        message.symbol and demangle(message.symbol),
        None if message.version else message.missing_library,
        None if message.symbol else message.version,
        tuple(build.release.pin for build in case.exporters),
        " ".join((f"{headline}.", *sentences)),
        tuple(fixes),
        kind,
        case.package,
        tuple(published.release.pin for published in case.suspects),
        case.codes,
    )
    return WordedFailure(failure, headline, sentences, remedies, check)


def _kind_and_headline(case: Case) -> tuple[str, str]:
    message, who = case.message, case.message.library or "a library"
    if case.row and case.row.kind:
        return case.row.kind, case.row.headline
    if message.symbol:
        return "undefined-symbol", f"{who} has an undefined symbol"
    if message.version:
        provider = message.missing_library or "the library that defines it"
        headline = f"{who} needs version {message.version}, which {provider} does not have"
        return "missing-version", headline
    if message.refusal:
        return "refused-library", f"the loader refused {who} ({message.refusal})"
    return "missing-library", f"{message.missing_library} was not found"


def _reading(case: Case) -> Reading:
    if row := case.row:
        more = ADVISERS[row.advice](case) if row.advice else Reading()
        in_table = [Fix(*fix) for fix in row.fixes]
        return Reading([row.cause, *more.sentences], [*more.fixes, *in_table])
    if case.message.symbol:
        return read_symbol(case)
    if case.message.version:
        return read_missing_version(case)
    return read_missing_library(case)


def _check(case: Case) -> Fix | None:
    """The command that has the files to go on, unless they cannot settle it either."""
    message = case.message
    options = case.row.check if case.row else ""
    if options == "never":
        return None
    command = ["abicheck", "check"]
    if message.library and message.library.startswith("/"):
        site = re.match(r".*?/(site|dist)-packages(?=/)", message.library)
        command.append(site[0] if site else message.library)
    elif message.missing_library or message.refusal:
        command.append("--all")
    text = "get the whole cause, and a fix, from the files of the environment that failed"
    return Fix(text, shlex.join([*command, *options.split()]))
