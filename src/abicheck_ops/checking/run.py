"""One run: every PATH, against every host that applies to it."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from abicheck_ops import _core
from abicheck_ops.checking.against import DECLARED, NamedHosts, resolve_hosts
from abicheck_ops.checking.discovery import discover
from abicheck_ops.checking.hosting import AnyHost
from abicheck_ops.checking.ignore import apply_ignores
from abicheck_ops.checking.options import Options
from abicheck_ops.checking.pairing import pair
from abicheck_ops.checking.session import Session
from abicheck_ops.checking.stage import Stage
from abicheck_ops.checking.target_check import TargetCheck
from abicheck_ops.diagnose.drafts import make_finding
from abicheck_ops.errors import InputError
from abicheck_ops.hosts.frameworks import HEADER_FOLDERS
from abicheck_ops.inputs.environment import Environment
from abicheck_ops.inputs.targets import (
    Target,
    target_of_environment,
    target_of_path,
    target_of_wheel,
)
from abicheck_ops.result import Check, Error, Layout, Report

SCHEMA_VERSION = 1


def run_checks(paths: Sequence[str | Environment], options: Options, session: Session) -> Report:
    """With no paths, checks the active environment."""
    return _Run(options, session).report(paths)


class _Run:
    def __init__(self, options: Options, session: Session) -> None:
        self._options = options
        self._session = session
        self._errors: list[Error] = []
        self._checks: list[Check] = []
        self._targets: list[Target] = []
        self._has_ops = False

    @contextmanager
    def _carrying_on(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self._errors.append(Error(error.path, error.message))

    def report(self, paths: Sequence[str | Environment]) -> Report:
        named = self._named_hosts()
        with self._carrying_on():
            for path in dict.fromkeys(paths or [self._session.active_environment]):
                with self._carrying_on():
                    self._add_target(path)
        for target in self._targets:
            with self._carrying_on():
                self._check(target, named)
        if self._options.require_ops and not self._has_ops and self._targets:
            labels = ", ".join(target.label for target in self._targets)
            self._errors.append(Error(labels, "no op library was found, and --require-ops is set"))
        checks = (apply_ignores(check, self._options.ignore) for check in self._checks)
        return Report(SCHEMA_VERSION, tuple(dict.fromkeys(self._errors)), tuple(checks))

    def _named_hosts(self) -> NamedHosts:
        hosts: list[AnyHost] = []
        for typed in dict.fromkeys(self._options.against):
            if typed != DECLARED:
                with self._carrying_on():
                    hosts += resolve_hosts(typed, self._session)
        return NamedHosts(hosts, DECLARED in self._options.against, bool(self._errors))

    def _add_target(self, path: str | Environment) -> None:
        session, everything = self._session, self._options.everything
        skipped = [] if everything else HEADER_FOLDERS
        if isinstance(path, Environment):
            target = target_of_environment(path, skipped)
        elif path.endswith(".whl") and not os.path.isdir(path):
            target = target_of_wheel(session.wheel(path))
        else:
            target = target_of_path(path, session.variables, everything, skipped)
        self._errors += target.unreadable
        if target.files or not target.wheels_inside:
            self._targets.append(target)
        for wheel in target.wheels_inside:
            with self._carrying_on():
                self._targets.append(target_of_wheel(session.wheel(wheel)))

    def _check(self, target: Target, named: NamedHosts) -> None:
        session = self._session
        if target.wheel and not self._holds_elf(target):
            distributions = session.owners.site(target.wheel.site).distributions
            layout = Layout(f"{os.path.basename(target.label)} holds no ELF library")
            note = make_finding("skipped", "note", distributions[0].package, (), layout)
            self._checks.append(Check(target.label, None, (), (note,)))
            return
        subjects, unreadable = discover(target, session, self._options.everything)
        self._has_ops |= any(each.op_of for each in subjects)
        stage = Stage(target, session.machine, [each.wheel for each in self._targets if each.wheel])
        checker = TargetCheck(stage)
        pairing = pair(subjects, named, stage, session)
        self._errors += [*unreadable, *(Error(target.label, each) for each in pairing.problems)]

        for framework, ops in pairing.hostless.items():
            was_sought_nearby = not pairing.problems and not named.has_failed
            self._checks.append(checker.without_host(ops, framework, was_sought_nearby))
            if was_sought_nearby:
                cause = f"it holds op libraries, but no {framework.title} was found for them"
                self._errors.append(Error(target.label, cause))
        label = f"checking {os.path.basename(target.label)}"
        for done, (host, its_subjects) in enumerate(pairing.work.items()):
            session.progress(label, done, len(pairing.work))
            with self._carrying_on():
                check, assessments = checker.against(host, its_subjects)
                self._checks.append(check)
                if (timeout := self._options.verify_timeout) is not None and assessments:
                    from abicheck_ops.checking.verify import verify

                    self._checks[-1] = verify(check, assessments, host, target, timeout)
        session.progress(label, 1, 1)

    def _holds_elf(self, target: Target) -> bool:
        """A damaged library counts, and so does any library in a wheel tagged for Linux."""
        opened = self._session.machine.files.open_all([file.path for file in target.files])
        is_for_linux = target.wheel is not None and target.wheel.architecture is not None
        return any(
            is_for_linux
            or isinstance(each, _core.Module)
            or each.machine != 0
            or each.kind != _core.RefusalKind.OTHER_SYSTEM
            for each in opened
        )
