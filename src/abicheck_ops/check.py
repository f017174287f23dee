"""One whole run: inputs -> builds and packages -> trials -> findings -> plan -> report."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from abicheck_ops.advice.advise import advise
from abicheck_ops.advice.remedy import Advice
from abicheck_ops.diagnose import coverage
from abicheck_ops.diagnose.checkup import (
    Checkup,
    can_import,
    diagnose,
    diagnose_build,
    without_builds,
)
from abicheck_ops.diagnose.finding import Finding
from abicheck_ops.diagnose.ignore import Ignore
from abicheck_ops.environments.environment import Environment
from abicheck_ops.environments.input import Input
from abicheck_ops.environments.neighbours import Neighbours
from abicheck_ops.errors import InputError, UsageError, collecting
from abicheck_ops.gpu.hardware import Hardware
from abicheck_ops.packages.discovery import holds_no_elf
from abicheck_ops.plans.wishes import Wishes
from abicheck_ops.report.compose import compose_check, compose_report
from abicheck_ops.report.gpu_facts import with_gpu_facts
from abicheck_ops.report.worded import WordedCheck, WordedPlan, WordedReport
from abicheck_ops.trials.against import NO_BUILDS, NamedBuilds, named_builds
from abicheck_ops.trials.pairing import Pairing
from abicheck_ops.trials.runner import TrialRunner
from abicheck_ops.trials.session import Session

if TYPE_CHECKING:
    from abicheck_ops.trials.pinning import Pinned

VERIFY_TIMEOUT = 30.0  # seconds for each library


class Options(NamedTuple):
    against: Sequence[str] = ()
    every_library: bool = False  # `--all`
    ignore: Sequence[Ignore] = ()
    require_ops: bool = False
    verify_timeout: float | None = None  # None means no `--verify`
    lookups: bool = False  # whether to say how each needed library was found, for `-v`
    python: str | None = None  # These two say what to read a requirements or lock file for.
    architecture: str | None = None  # It also chooses among the platforms of an image.
    wishes: Wishes | None = None  # for `abicheck plan`, which needs no full diagnosis
    always_plans: bool = False  # whether a healthy input has a plan too
    root: str | None = None  # the folder that the paths lie in
    hardware: Hardware = Hardware()
    device_code: bool = False  # whether to list each library's, as JSON and `-v` do


def parse_python_version(text: str) -> str:
    if not (match := re.fullmatch(r"(3\.\d\d?)(\.\d+)?", text)):
        raise UsageError(f"{text!r} is not a version of Python, such as 3.12")
    return match[1]


def run(paths: Sequence[str | Environment], options: Options, session: Session) -> WordedReport:
    """With no paths, it checks the active environment. An error stops only its own part."""
    named = named_builds(options.against, session)
    errors = list(named.errors)
    skipped = [] if options.every_library else session.header_folders
    inputs = session.inputs.read_all(
        paths, options.every_library, skipped, errors, options.root, options.architecture
    )
    neighbours, catalog = Neighbours(inputs), session.catalog

    checks: list[tuple[Input, WordedCheck]] = []
    plans: list[WordedPlan] = []
    for source in inputs:
        pinned = None
        checked: list[tuple[Checkup, dict[Finding, Advice]]] = []
        with collecting(errors, source.label):
            if source.lock:
                pinned, checkups = _check_lock(source, named, options, session, errors)
            else:
                own = errors if source.is_used else []  # An unused environment fails no gate.
                checkups = _check_input(source, neighbours, named, options, session, own)
            checked += ((checkup, advise(checkup, catalog)) for checkup in checkups)
            # A named host is a question about that host, and a wheel has no environment to mend.
            if options.wishes or not (named.were_asked_for or source.wheel):
                plans += _plan(source, checked, pinned, options, session)
        for checkup, advice in checked:
            worded = compose_check(
                source, checkup, advice, options.ignore, catalog, options.lookups
            )
            worded = with_gpu_facts(worded, checkup, options.hardware, options.device_code)
            checks.append((source, worded))
    errors += _shortfalls(checks, options)
    report = compose_report([check for _, check in checks], errors, catalog)
    return report._replace(plans=plans, hardware=options.hardware)


def _plan(
    source: Input,
    checked: Sequence[tuple[Checkup, dict[Finding, Advice]]],
    pinned: Pinned | None,
    options: Options,
    session: Session,
) -> list[WordedPlan]:
    """It also brings the advice into line with the plan."""
    in_trouble = any(f.severity != "note" for checkup, _ in checked for f in checkup.findings)
    is_wanted = in_trouble or options.wishes or options.always_plans
    if not is_wanted or source.environment.root.loader.unmodelled:
        return []
    # With packaging's parsers, these take 40 ms that a healthy check does not need.
    from abicheck_ops.plans.alignment import aligned
    from abicheck_ops.plans.planning import plan_for
    from abicheck_ops.report.wording.plans import word_plan

    def check_rest(environment: Environment) -> Iterator[tuple[Checkup, dict[Finding, Advice]]]:
        """A plan must suit the op packages outside PATH too."""
        own = {file.path for file in source.files}
        quietly = Options(wishes=Wishes(), hardware=options.hardware)
        if not (in_trouble or options.wishes):
            return
        for whole in session.inputs.read_all([environment], False, session.header_folders, []):
            if not own.issuperset(file.path for file in whole.files):
                checkups = _check_input(whole, Neighbours([]), NO_BUILDS, quietly, session, [])
                yield from ((it, advise(it, session.catalog)) for it in checkups)

    plan = plan_for(
        source,
        checked,
        pinned,
        check_rest,
        options.wishes,
        options.ignore,
        options.hardware,
        session.catalog,
    )
    if plan is None:
        return []
    for _, advice in checked:
        advice.update(aligned(advice, plan, session.catalog))
    return [word_plan(plan, source.environment.root, session.catalog)]


def _check_input(
    source: Input,
    neighbours: Neighbours,
    named: NamedBuilds,
    options: Options,
    session: Session,
    errors: list[InputError],
) -> Iterator[Checkup]:
    """A checkup for each build that applies to the input, and for the ops that have none."""
    label, catalog = source.label, session.catalog
    if system := source.environment.root.loader.unmodelled:
        yield Checkup([coverage.unmodelled_finding(source, system)], has_unjudged_parts=True)
        return
    if source.wheel and holds_no_elf(source):
        yield Checkup([coverage.no_elf_finding(source)])
        return
    found = session.discover(source, options.every_library)
    if source.wheel and source.wheel.tags.is_for_musl and found.packages:
        ops = {package: list(package.libraries) for package in found.packages}
        yield Checkup([coverage.not_judged_finding(coverage.ForMusl(source), ops)], ops)
        return
    pairing = Pairing(source, found.packages, named, neighbours, session)
    errors += [*found.unreadable, *pairing.errors]
    yield from without_builds(source, pairing, errors)

    runner = TrialRunner(source, neighbours, session, bool(options.hardware.gpus))
    notes = list(coverage.coverage_notes(source, found.shadowed, pairing, catalog))
    for done, (build, selection) in enumerate(pairing.work.items()):
        session.progress(f"checking {os.path.basename(label)}", done, len(pairing.work))
        with collecting(errors, label):
            about_build = diagnose_build(build, runner.imported(build), selection, options.hardware)
            trials = runner.run(selection, build, with_catalog=options.wishes is None)
            if (
                options.verify_timeout
                and trials
                and can_import(about_build, runner.imported(build))
            ):
                from abicheck_ops.trials.verify import verify  # With subprocess, 14 ms.

                with collecting(errors, label):
                    trials = verify(trials, label, options.verify_timeout)
            checkup = diagnose(build, about_build, selection, trials, options.hardware, catalog)
            yield checkup._replace(findings=[*checkup.findings, *notes], runner=runner)
            notes = []
        build.release_memory()


def _check_lock(
    source: Input,
    named: NamedBuilds,
    options: Options,
    session: Session,
    errors: list[InputError],
) -> tuple[Pinned, Iterator[Checkup]]:
    """Checks each pinned op package like a wheel, against the pinned framework."""
    # With packaging's parsers, these take 30 ms that an environment does not need.
    from abicheck_ops.diagnose.pins import merge_by_host, numpy_checkups, pin_checkups
    from abicheck_ops.trials.pinning import Pinned

    pinned = Pinned(source, options.python, options.architecture, session)
    replaced = session.frameworks if named.declared else [b.framework for b in named.builds]
    own = [*pinned.builds, *pinned.implied]
    hosts = named._replace(
        builds=[*named.builds, *(b for b in own if b.framework not in replaced)],
        unjudged=[gap.framework for gap in pinned.unjudged if gap.framework],
    )
    if options.verify_timeout:
        errors.append(InputError(source.label, "--verify cannot load what is not installed"))
    options, neighbours = options._replace(verify_timeout=None), Neighbours(pinned.inputs)
    checkups = list(pin_checkups(pinned, replaced, options.hardware))
    for package in pinned.inputs:
        checkups += _check_input(package, neighbours, hosts, options, session, errors)
    checkups += numpy_checkups(pinned, hosts.builds, checkups, session.catalog)
    return pinned, merge_by_host(checkups, pinned)


def _shortfalls(
    checks: Sequence[tuple[Input, WordedCheck]], options: Options
) -> Iterator[InputError]:
    """The errors of a run that found no op library, or could judge none in some PATH."""
    judged = {
        source.typed
        for source, check in checks
        if check.is_judged and (check.libraries or source.standing or (source.lock and check.host))
    }
    for source, check in checks:
        is_planned = options.wishes and source.lock  # A plan takes a range as a constraint.
        if not (check.is_judged or is_planned or source.typed in judged) and check.has_code(
            "not-judged"
        ):
            what = "frameworks and op packages" if source.lock else "op libraries"
            yield InputError(source.typed, f"none of its {what} could be judged")
    has_ops = any(library.is_op for _, check in checks for library in check.libraries)
    if options.require_ops and checks and not has_ops:
        labels = ", ".join(dict.fromkeys(source.label for source, _ in checks))
        yield InputError(labels, "no op library was found, and --require-ops is set")
