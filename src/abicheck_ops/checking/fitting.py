"""Tries a package against the whole catalog. Only a package in trouble gets here."""

from __future__ import annotations

from collections.abc import Sequence

from abicheck_ops import _core
from abicheck_ops.checking.assess import assess
from abicheck_ops.checking.discovery import not_defined_in
from abicheck_ops.checking.stage import Stage
from abicheck_ops.diagnose.causes import Siblings
from abicheck_ops.diagnose.evidence import Fit, Subject
from abicheck_ops.diagnose.severity import is_required
from abicheck_ops.hosts.catalog import catalog, pin
from abicheck_ops.hosts.claims import Claim
from abicheck_ops.hosts.stored import StoredHost
from abicheck_ops.result import Host


def fit_to_catalog(subjects: Sequence[Subject], claim: Claim, stage: Stage) -> Fit | None:
    releases = catalog()
    ops = [each for each in subjects if each.op_of and isinstance(each.opened, _core.Module)]
    if not ops or any(each.opened.machine != releases.architecture for each in ops):
        return None
    # Most releases lack some symbol outright, which is far cheaper to learn than a load.
    plausible: dict[StoredHost, list[Subject]] = {}
    for subject in ops:
        for host in releases.exporting(not_defined_in(subjects, subject.imports)):
            plausible.setdefault(host, []).append(subject)

    essential = {each.file.path for each in ops if each.links_framework or is_required(each)}
    loads_with: dict[str, list[str]] = {each.file.path: [] for each in ops}
    loading, advised = [], []
    for host in filter(plausible.__contains__, releases.hosts):
        (assessments,) = assess(plausible[host], *stage.meet(host)).values()
        for each in assessments:
            if each.outcome.verdict != "fails":
                loads_with[each.subject.file.path].append(pin(host))
        tried = {each.subject.file.path for each in assessments}
        if essential <= tried and not any(each.hurts for each in assessments):
            loading.append(host.release)
            if claim.admits(host.release[1]) and not any(each.mismatches for each in assessments):
                advised.append(host.release)
    return Fit(
        {path: tuple(pins) for path, pins in loads_with.items()},
        loading,
        advised,
        [host.release for host in releases.hosts],
        releases.pythons,
    )


def sibling_builds(info: Host) -> Siblings:
    """Where the catalogued builds of the host's release differ over a symbol."""
    builds = catalog().builds_of(info.version)

    def exporting(symbol: str) -> list[str]:
        having = [host for host in builds if catalog().exports(host, symbol)]
        if len(having) == len(builds) or any(host.release[0] == info.name for host in having):
            return []
        return [str(host.record.info) for host in having]

    return exporting
