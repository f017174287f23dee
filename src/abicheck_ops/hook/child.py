"""Checks an environment for the hook, and tells what pip has just caused from what was there.

Installed hooks call `main` by this name and with these arguments, so it must
stay as it is in every later release. The mode is one of these:

    report     pip has changed the environment.
    strict     Likewise, and an error fails pip.
    unchanged  The hook is strict, and pip had nothing to do, as when a failed install is retried.
"""

from __future__ import annotations

import os
import signal
import sys
import time
from typing import NamedTuple

from abicheck_ops.environments.distributions import Distribution
from abicheck_ops.environments.environment import Environment
from abicheck_ops.errors import InputError, UsageError
from abicheck_ops.files.root import Root
from abicheck_ops.findings.checkup import HowToCheck
from abicheck_ops.hook.arm import REFUSED
from abicheck_ops.hook.installation import update_strict_hook
from abicheck_ops.layers import Layers, open_session
from abicheck_ops.report.escape import plain
from abicheck_ops.report.style import Style, wants_colour
from abicheck_ops.report.text import render_text
from abicheck_ops.report.worded import WordedCheck, WordedFinding, WordedReport
from abicheck_ops.result import Error, fails_gate
from abicheck_ops.run import Options, run
from abicheck_ops.settings import Settings, read_settings

_TIME_LIMIT = 120  # seconds; pip must never hang on us


def main(python: str, mode: str) -> int:
    signal.alarm(_TIME_LIMIT)
    try:
        return _check(python, mode)
    except Exception as error:  # pip has done its work, and must not appear to have crashed.
        _say(f"abicheck could not check the environment: {plain(repr(error))}\n")
        return 0


def _check(python: str, mode: str) -> int:
    root = Root()
    options = Options(check=HowToCheck(ignore=_settings(root).ignore))
    with open_session(root, Layers()) as session:
        finder = session.environments
        environment = finder.with_python_path(finder.of_interpreter(python))
        # The log of a retry may be the only one that is read, so it gets every finding in full.
        changes = None if mode == "unchanged" else _changes_by_parent(environment)
        # A hook of format 1 also starts a check when nothing has changed.
        if changes and changes.is_empty:
            return 0
        report = run([environment], options, session)

    refused = mode != "report" and _has_error(report)
    if mode == "unchanged" and not refused:
        return 0
    report = report._replace(errors=_errors_with_hosts(report))
    message = ""
    for error in report.errors:
        message += "abicheck: " + plain(f"{error.path}: {error.message}") + "\n"
    recent, earlier = _split(report, changes)
    text = "".join(earlier) + render_text(recent, Style(wants_colour(sys.stderr), quiet=True))
    if text:  # It ends with the plan.
        message += f"\n{_heading(mode, refused)}\n\n{text}"
    _say(message)
    if not refused:
        return 0
    _guard_against_retry(environment)
    return REFUSED


def _settings(root: Root) -> Settings:
    try:
        return read_settings(root)
    except UsageError as error:
        _say(f"abicheck: {plain(str(error))}\n")
        return Settings()


def _has_error(report: WordedReport) -> bool:
    """Whether a strict hook fails pip. An op may be installed before its framework."""
    for finding in report.public.findings:
        if finding.code != "no-host" and fails_gate(finding, "error"):
            return True
    return False


def _errors_with_hosts(report: WordedReport) -> list[Error]:
    """Returns the report's errors, but for inputs whose framework is not installed yet."""
    hostless = set()
    for check in report.public.checks:
        for finding in check.findings:
            if finding.code == "no-host" and finding.severity == "error":
                hostless.add(check.input)
    return [error for error in report.errors if error.path not in hostless]


def _heading(mode: str, refused: bool) -> str:
    checked = "abicheck checked the environment after pip."
    if not refused:
        return checked
    if mode == "unchanged":
        return f"{checked} Nothing changed, but the hook is strict, so pip fails on any error."
    return f"{checked} The packages stay installed, but the hook is strict, so pip fails."


def _guard_against_retry(environment: Environment) -> None:
    try:
        update_strict_hook(environment.root, environment.site_folders)
    except InputError as error:
        _say(
            f"abicheck: {plain(str(error))}. A retry of this install will pass unchecked, "
            "unless you run `abicheck hook install --strict` again.\n"
        )


def _split(report: WordedReport, changes: _Changes | None) -> tuple[WordedReport, list[str]]:
    """Takes out the findings that this command did not cause, and gives a line for each."""
    checks, lines = [], []
    has_news = False
    for check in report.checks:
        recent = []
        for worded in check.findings:
            counts = fails_gate(worded.public, "warning")
            if changes is None or not changes.was_there_before(worded, check):
                recent.append(worded)
                has_news = has_news or counts
            elif counts:
                lines.append(_reminder(worded))
        checks.append(check._replace(findings=recent))
    return report._replace(checks=checks, plans=report.plans if has_news else ()), lines


def _reminder(worded: WordedFinding) -> str:
    finding = worded.public
    headline = f"{finding.severity}[{finding.code}]: {plain(worded.wording.headline)}"
    return f"{headline} (it was there before; `abicheck` has the details)\n"


def _say(text: str) -> None:
    sys.stderr.write(text)
    sys.stderr.flush()


# What the pip command that started this process has changed.
#
# It goes by the time at which pip started, so it works under every installed hook,
# whatever that hook noted beforehand.

# These findings can come from a third distribution, which supplies a library or NumPy.
_DEPEND_ON_OTHERS = (
    "missing-library",
    "symbol-version",
    "broken-framework",
    "numpy-abi",
    "host-clash",
    "file-clash",
    "damaged",
    "cpu-fallback",
    "no-host",
)


class _Changes(NamedTuple):
    installed: list[Distribution]
    has_touched_sites: bool  # whether any entry of a site folder was added or removed
    is_uninstall: bool

    @property
    def is_empty(self) -> bool:
        return not self.installed and not self.has_touched_sites

    def was_there_before(self, worded: WordedFinding, check: WordedCheck) -> bool:
        finding = worded.public
        if finding.package is None or not (check.host or finding.package in check.imports):
            return False
        names = {distribution.release.name for distribution in self.installed}
        if finding.package.name in names or (check.host and check.host.name in names):
            return False
        has_moved_libraries = self.is_uninstall or any(new.libraries for new in self.installed)
        return not (has_moved_libraries and finding.code in _DEPEND_ON_OTHERS)


def _changes_by_parent(environment: Environment) -> _Changes | None:
    """Returns what pip has changed, or None if the system does not say when it started."""
    root = environment.root
    started = _start_of_parent(root)
    if started is None:
        return None

    def is_new(path: str) -> bool:
        return root.exists(path) and root.status(path).st_ctime >= started

    installed = []
    for folder in environment.site_folders:
        for distribution in environment.site(folder).distributions:
            if is_new(distribution.folder):
                installed.append(distribution)
    has_touched_sites = any(map(is_new, environment.site_folders))
    is_uninstall = b"uninstall" in _read_of_parent(root, "cmdline").split(b"\0")
    return _Changes(installed, has_touched_sites, is_uninstall)


def _start_of_parent(root: Root) -> float | None:
    fields = _read_of_parent(root, "stat").rpartition(b")")[2].split()
    if len(fields) < 20:
        return None
    age = time.clock_gettime(time.CLOCK_BOOTTIME) - int(fields[19]) / os.sysconf("SC_CLK_TCK")
    return time.time() - age


def _read_of_parent(root: Root, name: str) -> bytes:
    try:
        with root.open(f"/proc/{os.getppid()}/{name}") as file:
            return file.read()
    except OSError:
        return b""
