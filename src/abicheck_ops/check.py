"""One whole run: inputs -> builds and packages -> trials -> diagnosis -> advice -> report."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from abicheck_ops.advice.advise import advise
from abicheck_ops.diagnose.checkup import Checkup, diagnose, without_elf, without_host
from abicheck_ops.diagnose.ignore import Ignore
from abicheck_ops.errors import InputError
from abicheck_ops.inputs.environment import Environment
from abicheck_ops.inputs.input import Input
from abicheck_ops.packages.discovery import discover, holds_no_elf
from abicheck_ops.report.compose import compose_check, compose_report
from abicheck_ops.report.worded import WordedReport
from abicheck_ops.trials.against import NamedBuilds, named_builds
from abicheck_ops.trials.pairing import Pairing
from abicheck_ops.trials.runner import TrialRunner
from abicheck_ops.trials.session import Session

VERIFY_TIMEOUT = 30.0  # seconds for each library


class Options(NamedTuple):
    against: Sequence[str] = ()
    every_library: bool = False  # `--all`
    ignore: Sequence[Ignore] = ()
    require_ops: bool = False
    verify_timeout: float | None = None  # None means no `--verify`


def run(paths: Sequence[str | Environment], options: Options, session: Session) -> WordedReport:
    """With no paths, it checks the active environment. An error stops only its own part."""
    named = named_builds(options.against, session)
    errors = list(named.errors)
    skipped = [] if options.every_library else session.header_folders
    inputs = session.inputs.read_all(paths, options.every_library, skipped, errors)

    checks = []
    for source in inputs:
        for checkup in _check_input(source, inputs, named, options, session, errors):
            advice = advise(checkup, session.catalog)
            checks.append(compose_check(checkup, advice, options.ignore, session.catalog))

    has_ops = any(library.is_op for check in checks for library in check.libraries)
    if options.require_ops and inputs and not has_ops:
        labels = ", ".join(source.label for source in inputs)
        errors.append(InputError(labels, "no op library was found, and --require-ops is set"))
    return compose_report(checks, errors, session.catalog)


def _check_input(
    source: Input,
    inputs: Sequence[Input],
    named: NamedBuilds,
    options: Options,
    session: Session,
    errors: list[InputError],
) -> Iterator[Checkup]:
    """A checkup for each build that applies to the input."""
    label, catalog = source.label, session.catalog
    if source.wheel and holds_no_elf(source):
        yield without_elf(source)
        return
    installed = session.builds.in_environment(source.environment)
    found = discover(source, installed, session.frameworks, catalog, options.every_library)
    beside = [other for other in inputs if source.installs_beside(other)]
    pairing = Pairing(source, found.packages, named, beside, session)
    errors += [*found.unreadable, *pairing.errors]

    for framework, ops in pairing.hostless.items():
        yield without_host(label, framework, ops, pairing.searched_nearby)
        if pairing.searched_nearby:
            cause = f"it holds op libraries, but no {framework.title} was found for them"
            errors.append(InputError(label, cause))

    runner = TrialRunner(source, beside, catalog)
    for done, (build, selection) in enumerate(pairing.work.items()):
        session.progress(f"checking {os.path.basename(label)}", done, len(pairing.work))
        try:
            trials = runner.run(selection, build)
            if trials and options.verify_timeout is not None:
                from abicheck_ops.trials.verify import verify  # With subprocess, 10 ms.

                trials = verify(trials, label, options.verify_timeout, errors)
            yield diagnose(label, build, runner.imported(build), selection, trials, catalog)
        except InputError as error:
            errors.append(error)
