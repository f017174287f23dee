"""One finding for all of a package's missing symbols, under their root cause."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence

from abicheck_ops.demangle import demangle
from abicheck_ops.diagnose import accelerators, fixes
from abicheck_ops.diagnose.cause_wording import describe
from abicheck_ops.diagnose.causes import Cause, Explained
from abicheck_ops.diagnose.drafts import failure_headline, make_finding, subjects_of
from abicheck_ops.diagnose.evidence import Assessment, Case, Subject
from abicheck_ops.diagnose.root_cause import (
    MENDED_BY_FLAGS,
    RootCause,
    find_root_cause,
    gpu_libraries_of_host,
)
from abicheck_ops.diagnose.spelling import string_abi
from abicheck_ops.hosts.facts import abseil_namespace
from abicheck_ops.phrases import count, series
from abicheck_ops.result import MOST_FILES, Difference, Finding, Fix, Layout
from abicheck_ops.rules import RANK

_HAVE_OWN_FINDINGS = ("missing-library", "symbol-version")


def symbol_finding(case: Case, explained: Sequence[Explained]) -> Finding | None:
    lacking = [
        (each, causes)
        for each, pairs in zip(case.assessments, explained)
        if (causes := {s.name: c for s, c in pairs if c.code not in _HAVE_OWN_FINDINGS})
        or gpu_libraries_of_host(case, each)
    ]
    if not lacking:
        return None
    # Leftovers that nobody loads are listed last, and do not get to decide the cause.
    lacking.sort(key=lambda pair: _weight(pair[0]), reverse=True)
    failing = [each for each, _ in lacking]
    telling = [each for each in failing if _weight(each) == _weight(failing[0])]
    causes = {name: cause for _, its in lacking[: len(telling)] for name, cause in its.items()}
    root = find_root_cause(case, telling, causes)
    layout = Layout(
        failure_headline(case, failing, failing[0].hurts),
        tuple(_file_line(case, each, causes) for each, causes in lacking),
        (*_share(case, failing), *describe(root, case)),
        _differences(causes, failing[0].hurts),
    )
    package, subjects = case.owner.package, subjects_of(failing)
    if not failing[0].hurts:
        return make_finding(root.code, "note", package, subjects, layout)
    sample = max(subjects_of(telling), key=lambda subject: len(subject.imports))
    layout = layout._replace(notes=(*_provenance(sample), *fixes.fit_notes(case)))
    return make_finding(root.code, "error", package, subjects, layout, _remedies(root, case))


def _weight(assessment: Assessment) -> tuple[bool, bool]:
    return assessment.hurts, assessment.subject.links_framework


def _file_line(case: Case, assessment: Assessment, causes: Mapping[str, Cause]) -> str:
    lacks = [f"needs {series(names)}"] if (names := gpu_libraries_of_host(case, assessment)) else []
    lacks += [f"{count(len(causes), 'symbol')} missing"] if causes else []
    return f"{assessment.subject.file.inside}: {'; '.join(lacks)}"


def _share(case: Case, failing: Sequence[Assessment]) -> Iterator[str]:
    if len(failing) > MOST_FILES:
        only_ops = all(each.subject.op_of for each in case.assessments)
        whole = count(len(case.assessments), "op library" if only_ops else "library")
        yield f"That is {len(failing)} of its {whole}."


def _differences(causes: Mapping[str, Cause], hurts: bool) -> tuple[Difference, ...]:
    """Those that show the root cause alone come first, and of those the shortest."""

    def clarity(name: str) -> tuple[int, bool, int, int]:
        cause = causes[name]
        shown = demangle(name) if hurts else name  # A healthy run loads no demangler.
        return RANK[cause.code], not cause.host_has, len(cause.also), len(shown)

    pairs = ((name, causes[name].host_has) for name in sorted(causes, key=clarity))
    return tuple(Difference(name, None if has == name else has) for name, has in pairs)


def _provenance(subject: Subject) -> Iterator[str]:
    compiler, flags = subject.owner.toolchain(subject.file.path)
    abi = next(filter(None, map(string_abi, subject.imports)), None)
    abseil = abseil_namespace(subject.imports)
    strings = abi and (abi if abi == "libc++" else f"the {abi} string ABI")
    parts = series(filter(None, (" ".join(flags), strings, abseil and f"abseil {abseil}")))
    if compiler or parts:
        yield f"it was built{f' by {compiler}' if compiler else ''}{parts and f' with {parts}'}"


def _remedies(root: RootCause, case: Case) -> list[Fix]:
    if root.code == "host-variant" and not root.release_gap:
        return _variant_remedies(root, case)
    if root.code == "compiler-mangling":  # The usual flags would give the same symbols again.
        way = "Clang 18 or later"
        if root.has_clang_18_names:
            way = "GCC, or with Clang and -fclang-abi-compat=17"
        rebuild = Fix(f"rebuild it with {way}, and the flags that `abicheck flags` prints")
    elif root.release_gap and root.code in MENDED_BY_FLAGS:  # An ABI flag would look like the fix.
        rebuild = fixes.rebuild(case, spell_flags=False)
    else:
        rebuild = fixes.rebuild(case, extra_link=list(_link_flags(root, case)))
    return fixes.mend(case, rebuild, rebuild_first=root.needs_only_flags)


def _link_flags(root: RootCause, case: Case) -> Iterator[str]:
    holders = {name for cause in root.showing("not-linked").values() for name in cause.where}
    is_installed = case.running.info is not None and case.running.info.source == "installed"
    for library in case.running.libraries:
        if library.name in holders:
            if is_installed and not library.is_system:
                yield f"-L{os.path.normpath(os.path.dirname(library.path))}"
            yield f"-l:{library.name}"


def _variant_remedies(root: RootCause, case: Case) -> list[Fix]:
    usual = fixes.mend(case)
    pins = [fix for fix in usual if fix.command]
    names = [*root.gpu_libraries, *filter(accelerators.is_gpu_symbol, root.causes)]
    if not names:
        return pins or usual
    assert case.running.framework is not None
    wanted, known = accelerators.platform_wanted(names), fixes.known(case)
    switch = pins or [Fix(f"install the {wanted} build of this {case.running.framework.title}")]
    other_build = f"install or make a build of it that does not need {wanted}"
    return [*switch, Fix(known.variants if known and known.variants else other_build)]
