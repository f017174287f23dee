"""Checks the Stack that a log came from, and ties each failure to the finding that accounts for it.

The loader prints only the first thing that it misses, and a package may hide even that. The files
show all of it.
"""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from abicheck_ops.explanations.case import Case
from abicheck_ops.explanations.crashes import CRASH
from abicheck_ops.files.root import Root
from abicheck_ops.findings.checkup import HowToCheck
from abicheck_ops.inputs import HowToRead
from abicheck_ops.logs.scanner import Scan
from abicheck_ops.report.worded import WordedFinding, WordedPlan, WordedReport
from abicheck_ops.result import SEVERITIES, Fix
from abicheck_ops.run import Options, run
from abicheck_ops.session import Session
from abicheck_ops.versions import normalise

# The failures that only a finding with one of these codes accounts for.
_CODES_OF_KIND = {
    "numpy-abi": ("numpy-abi",),
    "gpu-arch": ("gpu-arch",),
    "gpu-driver": ("gpu-driver",),
    "cpu-fallback": ("cpu-fallback",),
    "missing-module": ("wrong-python", "damaged"),
}
_NOT_ABOUT_LOADING = ("not-judged", "requirement-conflict", "file-clash", "host-clash")


class Tie(NamedTuple):
    input: str  # the PATH that was checked
    finding: WordedFinding
    plan: WordedPlan | None  # if that fixes it

    @property
    def is_error(self) -> bool:
        return self.finding.public.severity == "error"

    @property
    def is_note(self) -> bool:
        return self.finding.public.severity == "note"


class Checked(NamedTuple):
    """The check of the PATHs that the user named, or of the environment that the log names."""

    report: WordedReport
    is_named: bool

    @property
    def inputs(self) -> list[str]:
        return list(dict.fromkeys(check.input for check in self.report.checks))

    @property
    def ties(self) -> Iterator[Tie]:
        """Each finding, the errors first. The job may have used what a note calls optional."""
        for severity in SEVERITIES:
            for check in self.report.checks:
                for finding in check.findings:
                    if finding.public.severity == severity and not finding.public.ignored:
                        yield Tie(check.input, finding, self._plan_for(check.input, finding))

    def _plan_for(self, label: str, finding: WordedFinding) -> WordedPlan | None:
        for plan in self.report.plans:
            is_planned = any(
                fix.is_planned or fix.command in plan.public.commands for fix in finding.fixes
            )
            if plan.public.input == label and plan.exists and is_planned:
                return plan
        return None

    def tie_for(self, case: Case) -> Tie | None:
        """Returns the finding that the most of the failure's details point to."""
        best, most = None, 0
        for tie in self.ties:
            if (evidence := _evidence(case, tie.finding)) > most:
                best, most = tie, evidence
        return best


def check_stack(
    scan: Scan, cases: Sequence[Case], paths: Sequence[str], how: HowToCheck, session: Session
) -> Checked | None:
    """Returns None if no PATH is named, and the log's environment is not on this machine."""
    places = paths or _sites_that_are_here(cases, scan, session.root)
    if not places:
        return None
    for case in cases:
        if "--gpu" in _options(case) and not how.hardware:
            how = how._replace(hardware=case.hardware)
    options = Options(HowToRead(python=scan.shown.python), how)
    return Checked(run(places, options, session), bool(paths))


def _sites_that_are_here(cases: Sequence[Case], scan: Scan, root: Root) -> list[str]:
    """Many machines have /usr/local/lib/python3.11/site-packages, so a file must be there too."""
    site = _site_of(cases, scan)
    if not (site and check_command(cases, scan)):
        return []
    for file in (scan.sites.get(site), *(case.message.library for case in cases)):
        if file and file.startswith(f"{site}/") and root.is_file(file):
            return [site]
    return []


def _site_of(cases: Sequence[Case], scan: Scan) -> str:
    """Returns the site folder that holds a failing library, or else the log's last frame."""
    for case in cases:
        if site := re.match(r"/.*?/(site|dist)-packages(?=/)", case.message.library or ""):
            return site[0]
    return next(reversed(scan.sites), "")


def _evidence(case: Case, worded: WordedFinding) -> int:
    """Counts the ways in which a finding agrees with a failure."""
    finding, message = worded.public, case.message
    kind = case.row.kind if case.row else ""
    if finding.code in _NOT_ABOUT_LOADING or "never" in _options(case):
        return 0
    name = finding.package.name if finding.package else ""
    paths = [os.path.normpath(path) for path in finding.libraries]
    is_same_package = name in (case.package, normalise(case.module or "?")) or any(
        re.search(rf"-packages/{re.escape(case.module or '?')}[/.]", path) for path in paths
    )
    if case.framework and case.is_frameworks_own:
        is_same_package |= bool(case.framework.distributions.fullmatch(name))
    if kind in _CODES_OF_KIND:
        # What fails on a GPU may be any library that the last frame has called.
        may_be_anothers = kind not in ("numpy-abi", "missing-module") or case.module is None
        is_likely = may_be_anothers and finding.severity != "note"
        return 2 * is_same_package + is_likely if finding.code in _CODES_OF_KIND[kind] else 0
    if finding.code in ("gpu-arch", "gpu-driver"):
        return 0

    library = os.path.normpath(message.library or "?").rpartition("-packages/")[2]
    is_same_library = any(f"/{path}".endswith(f"/{library.lstrip('/')}") for path in paths)
    words = " ".join([*worded.wording.files, *worded.wording.explanation])
    is_same_need = any(need and need in words for need in (case.missing_name, message.version))
    is_only_lead = kind == CRASH and case.module is None and finding.severity == "error"
    is_in_the_way = is_same_package and (finding.severity != "note" or finding.code == "damaged")
    return 2 * is_same_library + 2 * is_same_need + is_in_the_way + is_only_lead


# Without the files


def _options(case: Case) -> list[str]:
    return case.row.check.split() if case.row else []


def check_command(cases: Sequence[Case], scan: Scan) -> Fix | None:
    """Returns the one command that would settle these failures, unless no check could."""
    cases = [case for case in cases if "never" not in _options(case) and not case.is_cached]
    if not cases:
        return None
    paths, options = [], []
    for case in cases:
        library = case.message.library or ""
        is_apart = library.startswith("/") and not (case.is_installed or case.is_system_library)
        paths.append(library if is_apart else _site_of([case], scan))
        if not library and case.message.missing_library:
            options.append("--all")
        options.append(" ".join(_options(case)))
    words = [*map(shlex.quote, filter(None, dict.fromkeys(paths))), *dict.fromkeys(options)]
    text = "get the whole cause, and a fix, from the files of the environment that failed"
    return Fix(text, " ".join(filter(None, ["abicheck check", *words])))
