"""Findings about the framework itself: absent, installed twice, or unable to start."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from abicheck_ops import _core
from abicheck_ops.diagnose.drafts import make_finding
from abicheck_ops.diagnose.evidence import Running, Subject
from abicheck_ops.diagnose.fixes import pip_install, pip_uninstall
from abicheck_ops.hosts.framework import Framework
from abicheck_ops.loader.outcome import Outcome
from abicheck_ops.phrases import count, series
from abicheck_ops.result import Finding, Fix, Layout, Package, Severity


def no_host_findings(
    subjects: Sequence[Subject], framework: Framework, was_sought_nearby: bool
) -> Iterator[Finding]:
    title = framework.title
    owners = series(str(subject.owner) for subject in subjects)
    why = "The host that was asked for is not available."
    if was_sought_nearby:
        why = "None is in or around the path, or in the active environment."
    files = tuple(subject.file.inside for subject in subjects)
    layout = Layout(f"there is no {title} to check {owners} against", files, (why,))
    example = " or a release such as tensorflow==2.19.0" if framework.is_catalogued else ""
    remedies = [Fix(f"install {title} beside it")] if was_sought_nearby else []
    remedies.append(Fix(f"name one with --against: its folder, its wheel, a snapshot{example}"))
    packages = {subject.owner.package for subject in subjects}
    package = packages.pop() if len(packages) == 1 else None
    yield make_finding("no-host", "error", package, subjects, layout, remedies)


def clash_finding(packages: Sequence[Package]) -> Finding | None:
    """`packages` all own the framework's files; those on disk are the first one's."""
    if len(packages) < 2:
        return None
    present = packages[0]
    one_release = len({each.version.partition(".post")[0] for each in packages}) == 1
    severity: Severity = "warning" if one_release else "error"
    layout = Layout(
        f"{series(map(str, packages))} are installed over one another",
        explanation=(
            f"The libraries on disk are those of {present}, so that is what was checked.",
            "Uninstalling just one would delete files of the other.",
        ),
    )
    names = dict.fromkeys(each.name for each in packages)
    command = f"{pip_uninstall(*names)} && {pip_install(f'{present.name}=={present.version}')}"
    remedy = Fix("uninstall them all, then install the one that you want", command)
    return make_finding("host-clash", severity, present, (), layout, [remedy])


def import_findings(running: Running, subjects: Sequence[Subject]) -> Iterator[Finding]:
    """Why the framework's own import would fail, which leaves its ops unjudged."""
    info = running.info
    if not running.import_failures or info is None:
        return
    problems = [each for outcome in running.import_failures for each in _problems(outcome)]
    code = problems[0][0]
    layout = Layout(f"{info} cannot be imported", tuple(dict.fromkeys(t for _, t in problems)))
    remedy = {
        "missing-library": "install what it needs, or set LD_LIBRARY_PATH as the job will have it",
        "symbol-version": "update that library, or put a newer one first on LD_LIBRARY_PATH",
    }.get(code, f"reinstall {info.name}")
    yield make_finding(code, "error", Package(info.name, info.version), (), layout, [Fix(remedy)])
    if subjects:
        headline = (
            f"{count(len(subjects), 'library')} cannot be judged until {info} can be imported"
        )
        yield make_finding("unloadable", "warning", None, subjects, Layout(headline))


def _problems(outcome: Outcome) -> Iterator[tuple[str, str]]:
    for path, refusal in outcome.refused:
        is_foreign = refusal.kind in (_core.RefusalKind.OTHER_CLASS, _core.RefusalKind.OTHER_SYSTEM)
        yield "wrong-platform" if is_foreign else "damaged", f"{path}: {refusal.reason}"
    for name, needed_by, search in outcome.plan.not_found:
        passed = "".join(f"; {path}: {why.reason}" for path, why in search.passed_over[:1])
        yield "missing-library", f"{needed_by.name} needs {name}, which is not found{passed}"
    for library, version, provider, needed_by in outcome.unmet_versions:
        text = f"{needed_by.name} needs {version} of {library}, which {provider.path} lacks"
        yield "symbol-version", text
