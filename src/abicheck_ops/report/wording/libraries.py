"""Words for needed libraries and symbol versions that are not there."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from abicheck_ops.abi.names import is_driver_library
from abicheck_ops.diagnose.finding import Finding
from abicheck_ops.diagnose.libraries import LoadedFirst, MissingLibraries
from abicheck_ops.diagnose.versions import MissingVersions, NeededVersion
from abicheck_ops.loader.process import NotFound
from abicheck_ops.loader.search import CACHE
from abicheck_ops.packages.op_package import OpPackage
from abicheck_ops.phrases import count, series
from abicheck_ops.report.wording.parts import (
    Wording,
    cannot_load,
    consequence,
    file_lines,
    other_cuda_sentence,
)
from abicheck_ops.trials.trial import Load, Role, Trial


def missing_libraries(finding: Finding, evidence: MissingLibraries) -> Wording:
    trial = evidence.trial
    lines = file_lines((load, _needs(load, absent)) for load, absent in evidence.libraries)
    loss = consequence(finding, trial)
    if cuda := evidence.other_cuda:
        explanation = [other_cuda_sentence(cuda, trial)]
    elif name := evidence.framework_library:
        explanation = [_other_framework(trial, name)]
    elif evidence.project:
        explanation, loss = [], " ".join(filter(None, (_needs_project(evidence), loss)))
    else:
        explanation = list(_where_the_loader_looks(evidence.needs, trial.package))
    return Wording(
        cannot_load(finding, trial), list(dict.fromkeys(lines)), explanation, consequence=loss
    )


def _needs_project(evidence: MissingLibraries) -> str:
    versions = {absent[0].name.rpartition(".so")[2] for _, absent in evidence.libraries}
    impact = evidence.libraries[0][0].impact
    if impact and impact.role is Role.ALTERNATIVE:
        return ""
    if evidence.trial.package.files.environment.is_wheel:  # What is installed is not known.
        return f"It needs {evidence.project}."
    if len(versions) > 1:
        return f"It needs any one of several versions of {evidence.project}, and none is installed."
    return f"It needs {evidence.project}, in a version that is not installed."


def _needs(load: Load, absent: Sequence[NotFound]) -> str:
    itself = load.outcome.plan.scope[0]
    names = (
        need.name if need.needed_by is itself else f"{need.name} (for {need.needed_by.name})"
        for need in absent
    )
    return f"needs {series(names)}"


def _other_framework(trial: Trial, name: str) -> str:
    title, build = trial.framework.title, trial.build
    major = re.search(r"\.so\.(\d+)", name)
    if major and major[1] != build.version.partition(".")[0]:
        return f"It was built for {title} {major[1]}; this is {build}."
    return f"It was built for a {title} that has {name}; {build} does not load one."


def _where_the_loader_looks(needs: list[NotFound], package: OpPackage) -> Iterator[str]:
    ordinary = [need for need in needs if not is_driver_library(need.name)]
    if len(ordinary) < len(needs):
        yield "The GPU driver's libraries arrive at run time, on a machine with a GPU."
    if not ordinary:
        return
    name, _, search = ordinary[0]
    places = [
        f"{how} ({series(map(package.short_path, folders), 4)})" if folders else how
        for how, folders in search.looked
    ]
    if places:
        yield f"For {name}, the loader looks in: {'; '.join(places)}."
    if all(how != CACHE for how, _ in search.looked) and "/" not in name:
        yield f"The wheel's manylinux tag does not promise {name}."
    for path, refusal in search.passed_over[:2]:
        yield f"It passes over {package.short_path(path)}: {refusal.reason}."


def loaded_first(finding: Finding, evidence: LoadedFirst) -> Wording:
    libraries = count(len(evidence.libraries), "library")
    return Wording(
        f"{libraries} of {evidence.trial.package} can load only after another",
        file_lines((load, f"needs {series(names)}") for load, names in evidence.libraries),
        ["The loader would not find it by itself, but the package may load it first."],
    )


def missing_versions(finding: Finding, evidence: MissingVersions) -> Wording:
    lines = file_lines((need.load, _needs_version(need)) for need in evidence.needs)
    winners = [_winning_copy(need, evidence.trial.package) for need in evidence.outdated]
    return Wording(
        cannot_load(finding, evidence.trial),
        list(dict.fromkeys(lines)),
        winners,
        consequence=consequence(finding, evidence.trial),
    )


def _needs_version(need: NeededVersion) -> str:
    if need.symbol:
        return f"needs {need.symbol} at {need.version}; it is there at another"
    return f"needs {need.version} of {need.library}"


def _winning_copy(need: NeededVersion, package: OpPackage) -> str:
    if need.tag:
        tag = f"manylinux_{need.tag[0]}_{need.tag[1]}"
        return f"Its tag, {tag}, lets it be installed on machines that lack {need.version}."
    provider, newest = need.provider, need.newest_provided
    assert provider is not None
    how = f"found through {provider.how}"
    if provider not in need.load.outcome.plan.added:
        how = "which is already loaded"
    limit = f"it goes up to {newest}" if newest else f"it does not define {need.version}"
    return f"The copy that wins is {package.short_path(provider.path)}, {how}; {limit}."
