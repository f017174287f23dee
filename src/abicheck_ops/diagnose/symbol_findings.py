"""One finding for all of a package's missing symbols, under their root cause."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cache

from abicheck_ops.diagnose import accelerators, fixes
from abicheck_ops.diagnose.causes import Cause, Explained
from abicheck_ops.diagnose.demangle import demangle
from abicheck_ops.diagnose.drafts import failure_headline, make_finding, subjects_of
from abicheck_ops.diagnose.evidence import Assessment, Case, Subject
from abicheck_ops.diagnose.spelling import string_abi
from abicheck_ops.hosts.claims import minor_of
from abicheck_ops.hosts.facts import abseil_namespace
from abicheck_ops.hosts.known_packages import known_package
from abicheck_ops.inputs.toolchain import read_toolchain
from abicheck_ops.phrases import count, series
from abicheck_ops.result import MOST_FILES, Difference, Finding, Fix, Layout
from abicheck_ops.rules import RANK

_OWN_FINDINGS = ("missing-library", "symbol-version")
_MENDED_BY_FLAGS = ("cxx11-abi", "cxx-standard")
_DRIFT = ("moved-symbol", "changed-signature", "absent-symbol")
_ABI_NAMES = {
    "old": "the old C++ string ABI (_GLIBCXX_USE_CXX11_ABI=0)",
    "new": "the new C++ string ABI (_GLIBCXX_USE_CXX11_ABI=1)",
    "libc++": "libc++",
}
_toolchain = cache(read_toolchain)


def gpu_libraries_of_host(case: Case, assessment: Assessment) -> list[str]:
    """Framework libraries that it needs and that only a GPU build has."""
    names = (each.name for each in assessment.outcome.plan.not_found)
    is_own = case.running.is_framework_library
    return [name for name in names if is_own(name) and accelerators.is_gpu_library(name)]


def symbol_finding(case: Case, explained: Sequence[Explained]) -> Finding | None:
    lacking = [
        (each, causes)
        for each, pairs in zip(case.assessments, explained)
        if (causes := {s.name: c for s, c in pairs if c.code not in _OWN_FINDINGS})
        or gpu_libraries_of_host(case, each)
    ]
    if not lacking:
        return None
    # Leftovers that nobody loads are listed, but do not get to decide the cause.
    lacking.sort(key=lambda pair: not (pair[0].hurts and pair[0].subject.links_framework))
    is_error = any(each.hurts for each, _ in lacking)
    telling = [pair for pair in lacking if pair[0].hurts == is_error]
    telling = [pair for pair in telling if pair[0].subject.links_framework] or telling
    story = _Story(case, telling)
    failing = [each for each, _ in lacking]
    layout = Layout(
        failure_headline(case, failing, is_error),
        tuple(_file_line(case, each, causes) for each, causes in lacking),
        (*_share(case, failing), *story.sentences()),
        story.differences(),
        (
            *_provenance(max((each.subject for each, _ in telling), key=lambda s: len(s.imports))),
            *fixes.fit_notes(case),
        )
        if is_error
        else (),
    )
    return make_finding(
        story.code,
        "error" if is_error else "note",
        case.owner.package,
        subjects_of(failing),
        layout,
        story.fixes() if is_error else (),
    )


def _file_line(case: Case, assessment: Assessment, causes: dict[str, Cause]) -> str:
    lacks = [f"needs {series(names)}"] if (names := gpu_libraries_of_host(case, assessment)) else []
    lacks += [f"{count(len(causes), 'symbol')} missing"] if causes else []
    return f"{assessment.subject.file.inside}: {'; '.join(lacks)}"


def _share(case: Case, failing: Sequence[Assessment]) -> Iterator[str]:
    if len(failing) > MOST_FILES:
        kind = (
            "op libraries" if all(each.subject.op_of for each in case.assessments) else "libraries"
        )
        yield f"That is {len(failing)} of its {len(case.assessments)} {kind}."


def _provenance(subject: Subject) -> Iterator[str]:
    compiler, flags = _toolchain(subject.file.path)
    abi = next(filter(None, map(string_abi, subject.imports)), None)
    abseil = abseil_namespace(subject.imports)
    parts = [
        *([" ".join(flags)] if flags else []),
        *([abi if abi == "libc++" else f"the {abi} string ABI"] if abi else []),
        *([f"abseil {abseil}"] if abseil else []),
    ]
    if compiler or parts:
        by = f" by {compiler}" if compiler else ""
        yield f"it was built{by}" + (f" with {series(parts)}" if parts else "")


class _Story:
    """Says why the telling libraries fail, from all their missing symbols."""

    def __init__(self, case: Case, telling: list[tuple[Assessment, dict[str, Cause]]]) -> None:
        self._case = case
        self._causes = {name: cause for _, causes in telling for name, cause in causes.items()}
        self._gpu = [name for each, _ in telling for name in gpu_libraries_of_host(case, each)]
        codes = {cause.code for cause in self._causes.values()}
        self._codes = sorted(
            codes | ({"host-variant"} if self._gpu else set()), key=RANK.__getitem__
        )
        self.code = self._codes[0]
        framework = case.running.framework
        self._title = framework.title if framework else "process"
        self._gap = self._release_gap()

    def _showing(self, code: str) -> dict[str, Cause]:
        return {n: c for n, c in self._causes.items() if code == c.code or code in c.also}

    def sentences(self) -> Iterator[str]:
        if self._gap:
            yield self._gap
        yield self._sentence(self.code)
        stacked = {code for cause in self._causes.values() for code in cause.also}
        for code in sorted({*self._codes, *stacked} - {self.code, *_DRIFT}, key=RANK.__getitem__):
            yield re.sub(r"^It (was )?", r"It \1also ", self._sentence(code))
        drifted = [c for c in self._causes.values() if c.code in _DRIFT and c.code != self.code]
        if drifted:
            besides = f"{len(drifted)} other symbols have" if drifted[1:] else "Another symbol has"
            flags = ", so no compiler flag alone mends it" if self.code in _MENDED_BY_FLAGS else ""
            yield f"{besides} moved, changed or gone{flags}."

    def _release_gap(self) -> str | None:
        case, info = self._case, self._case.running.info
        if info is None:
            return None
        lead = "It was built for another release"
        if not case.claim.admits(info.version):
            return f"{lead}: {case.claim.describe(self._title)}."
        # With the wrong flag, a small op may fit an old release by luck alone.
        is_flag = all(code in (*_MENDED_BY_FLAGS, "not-linked") for code in self._codes)
        if case.fit and case.fit.loading and (not is_flag or self._showing("abseil-lts")):
            minors = {minor_of(version) for _, version in case.fit.loading}
            if minor_of(info.version) not in minors:
                return f"{lead}: its symbols are those of {self._title} {_span(minors)}."
        return None

    def _sentence(self, code: str) -> str:
        shown, title, info = self._showing(code), self._title, self._case.running.info
        wanted, has = list(shown), [cause.host_has or "" for cause in shown.values()]
        symbols = count(len(shown), "symbol")
        if code == "cxx11-abi":
            theirs, ours = (next(filter(None, map(string_abi, n)), "old") for n in (wanted, has))
            present = _ABI_NAMES[ours].replace("C++ string ABI", "one")
            return f"It was built with {_ABI_NAMES[theirs]}; this {title} has {present}."
        if code == "abseil-lts":
            built = abseil_namespace(wanted) or "with no LTS namespace"
            present = (info and info.abseil) or abseil_namespace(has) or "no LTS namespace"
            return f"It was built against abseil {built}; this {title} has {present}."
        if code == "cxx-standard":
            older = re.search(
                r"absl::(lts_\w+::)?(string_view|optional|variant|any)", demangle(wanted[0])
            )
            theirs, ours = ("C++14 or older", "C++17") if older else ("C++17 or later", "C++14")
            return f"It was built as {theirs}; this {title} as {ours}, with other abseil types."
        if code == "compiler-mangling":
            clang, other = "Clang 18 or later", "GCC or an older Clang"
            theirs, ours = (clang, other) if len(wanted[0]) > len(has[0]) else (other, clang)
            return f"It spells {symbols} as {theirs} does; this {title} as {ours} does."
        if code == "host-variant":
            return self._variant_sentence(shown)
        if code == "not-linked":
            holders = series(name for cause in shown.values() for name in cause.where)
            holders = holders or "the GPU runtime"
            return f"It does not link {holders}, which has {symbols} that it uses."
        if code == "moved-symbol":
            return f"This {title} has {symbols} under other namespaces."
        if code == "changed-signature":
            return f"This {title} has {count(len(shown), 'function')} with other parameters."
        return f"It uses {symbols} that nothing in this {title} resembles."

    def _variant_sentence(self, shown: dict[str, Cause]) -> str:
        info = self._case.running.info
        assert info is not None
        gpu_names = [*self._gpu, *filter(accelerators.is_gpu_symbol, shown)]
        if gpu_names:
            build = {"cpu": "CPU", "cuda": "CUDA", "rocm": "ROCm"}.get(info.accelerator, "other")
            wanted = accelerators.platform_wanted(gpu_names)
            return f"It needs the {wanted} build of {self._title}; {info} is the {build} build."
        builds = series(name for cause in shown.values() for name in cause.where)
        text = f"It uses {count(len(shown), 'symbol')} that {builds} exports and {info} does not"
        offered = [each for each in self._case.claim.declared if each.name == info.name]
        if offered and self._case.claim.admits(info.version):
            text += f", although its metadata offers {offered[0]} too"
        return f"{text}."

    def differences(self) -> tuple[Difference, ...]:
        """Those that show the root cause first, and of those the shortest."""
        ordered = sorted(
            self._causes.items(),
            key=lambda pair: (
                RANK[pair[1].code],
                not pair[1].host_has,
                len(pair[1].also),
                len(demangle(pair[0])),
            ),
        )
        return tuple(
            Difference(demangle(name), demangle(has) if has and has != name else None)
            for name, (_, has, _, _) in ordered
        )

    def fixes(self) -> list[Fix]:
        if self.code == "host-variant" and not self._gap:
            return self._variant_fixes()
        holders = [name for cause in self._showing("not-linked").values() for name in cause.where]
        extra = [f"-l:{name}" for name in dict.fromkeys(holders)]
        flag_misleads = self._gap is not None and self.code in _MENDED_BY_FLAGS
        mended = fixes.mend(self._case, not flag_misleads, extra)
        if self.code == "compiler-mangling":
            name, cause = next(iter(self._showing(self.code).items()))
            uses_clang = len(name) > len(cause.host_has or "")
            way = "GCC, or give Clang -fclang-abi-compat=17" if uses_clang else "Clang 18 or later"
            # The same compiler with the usual flags would give the same symbols again.
            mended = [fix for fix in mended if not fix._lines]
            mended.append(Fix(f"rebuild it with {way}, and the flags that `abicheck flags` prints"))
        return mended

    def _variant_fixes(self) -> list[Fix]:
        package = self._case.owner.package
        known = known_package(package.name) if package else None
        pins = [fix for fix in fixes.mend(self._case) if fix.command]
        if any(cause.where for cause in self._showing("host-variant").values()) and not self._gpu:
            return pins or fixes.mend(self._case)
        wanted = accelerators.platform_wanted([*self._gpu, *self._causes])
        switch = pins or [Fix(f"install the {wanted} build of this {self._title}")]
        rebuild = f"install or make a build of it that does not need {wanted}"
        return [*switch, Fix(known.variants if known and known.variants else rebuild)]


def _span(minors: set[str | None]) -> str:
    ordered = sorted(filter(None, minors), key=lambda minor: [int(n) for n in minor.split(".")])
    return " to ".join(dict.fromkeys((ordered[0], ordered[-1])))
