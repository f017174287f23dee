"""Gives each failure in a log its cause and its fixes."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import BinaryIO, NamedTuple

from abicheck_ops.abi.demangle import demangle
from abicheck_ops.explanations.advisers import ADVISERS
from abicheck_ops.explanations.caches import read_cached
from abicheck_ops.explanations.case import Case, Log, Reading
from abicheck_ops.explanations.crashes import crash_cases
from abicheck_ops.explanations.libraries import read_missing_library, read_missing_version
from abicheck_ops.explanations.settling import Checked, Tie, check_command, check_stack
from abicheck_ops.explanations.symbols import read_symbol
from abicheck_ops.findings.checkup import HowToCheck
from abicheck_ops.logs import scanner
from abicheck_ops.logs.loader_messages import Message
from abicheck_ops.logs.scanner import MOST_FAILURES, Scan
from abicheck_ops.logs.tracebacks import Crash
from abicheck_ops.phrases import series
from abicheck_ops.result import Explanation, Failure, Fix, Harmless
from abicheck_ops.session import Session


class WordedFailure(NamedTuple):
    public: Failure
    headline: str
    sentences: Sequence[str] = ()  # what the log alone shows
    remedies: Sequence[Fix] = ()
    tie: Tie | None = None  # the finding that stands in place of those two


class WordedExplanation(NamedTuple):
    public: Explanation
    failures: Sequence[WordedFailure]
    crash: Crash | None
    checked: Checked | None  # None too if the log's own environment says nothing of its failures
    others: Sequence[Tie]  # that the log does not show: the errors, and what else the plan fixes
    next_step: Fix | None  # the command that would settle the failures with no finding

    @property
    def exit_status(self) -> int:
        has_failed = self.failures or any(tie.is_error for tie in self.others)
        return 2 if self.public.errors else int(bool(has_failed))


def explain_log(
    stream: BinaryIO, name: str, session: Session, paths: Sequence[str] = ()
) -> WordedExplanation:
    return explain_scan(scanner.scan(stream, name, session.catalog), session, paths, HowToCheck())


def explain_scan(
    scan: Scan, session: Session, paths: Sequence[str], how: HowToCheck
) -> WordedExplanation:
    """`paths` are what the job ran in. With none, the log's own are used if they are here."""
    log = Log(scan.shown, session)
    cases = list(_distinct([Case(sighting, log) for sighting in scan.sightings.values()]))
    if scan.crash:
        cases += list(crash_cases(scan.crash, log, [it for it in cases if not it.needs_finding]))
    cases = cases[:MOST_FAILURES]

    checked = check_stack(scan, cases, paths, how, session)
    ties = [checked and checked.tie_for(case) for case in cases]
    failures = []
    for case, tie in zip(cases, ties):
        if tie or not case.needs_finding:
            failures.append(_failure(case, scan, tie, checked))
    if checked and not (checked.is_named or any(ties)):
        checked = None
    others = []
    for tie in checked.ties if checked else ():
        if (tie.is_error or tie.plan) and tie not in ties:
            others.append(tie)

    harmless = tuple(Harmless(*pair) for pair in scan.harmless.items())
    public = Explanation(1, tuple(failure.public for failure in failures), harmless)
    if checked:
        report = checked.report.public
        errors = report.errors if checked.is_named else ()
        public = replace(public, checks=report.checks, plans=report.plans, errors=errors)
    unsettled = [] if checked else [case for case in cases if not case.needs_finding]
    next_step = check_command(unsettled, scan)
    return WordedExplanation(public, failures, scan.crash, checked, others, next_step)


def _distinct(cases: Sequence[Case]) -> Iterator[Case]:
    """Leaves out the messages that follow from another, and those that the log has cut short.

    A package may also try several libraries in turn, and its own message then covers them all.
    """
    covered = "|".join(case.row.covers for case in cases if case.row and case.row.covers)
    if covered:
        cases = [case for case in cases if not re.match(covered, case.missing_name)]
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


def _failure(case: Case, scan: Scan, tie: Tie | None, checked: Checked | None) -> WordedFailure:
    message = case.message
    kind, headline = _kind_and_headline(case)
    if tie:
        finding = tie.finding.public
        sentences, remedies, codes = [finding.message], list(_fixes_of(case, tie)), [finding.code]
        fixes = remedies
    else:
        reading, check = _reading(case), check_command([case], scan)
        sentences, remedies = list(filter(None, reading.sentences)), list(reading.fixes)
        codes = [finding.rule.code for finding in case.findings]
        fixes = [check, *remedies] if check else remedies
        if check and checked and checked.inputs:
            sentences.append(f"A check of {series(checked.inputs)} finds no cause for it now.")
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
        tuple(codes),
        tie.finding.public if tie else None,
    )
    return WordedFailure(failure, headline, sentences, remedies, tie)


def _fixes_of(case: Case, tie: Tie) -> Sequence[Fix]:
    finding = tie.finding.public
    if tie.is_note:  # A check gives no help with one.
        if finding.code in ("damaged", "wrong-python") and finding.package:
            return [Fix(f"reinstall {finding.package.name}, with this environment's own Python")]
        return _reading(case).fixes
    if tie.plan and tie.plan.public.commands:
        return [Fix(f"follow the plan for {tie.input}", " && ".join(tie.plan.public.commands))]
    return finding.fixes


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
    if not (case.row and case.row.kind) and (cached := read_cached(case)):
        return cached
    if row := case.row:
        more = ADVISERS[row.advice](case) if row.advice else Reading()
        in_table = [Fix(*fix) for fix in row.fixes]
        return Reading([row.cause, *more.sentences], [*more.fixes, *in_table])
    if case.message.symbol:
        return read_symbol(case)
    if case.message.version:
        return read_missing_version(case)
    return read_missing_library(case)
