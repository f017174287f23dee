"""Missing symbols. A package gets one finding for them all, under their root cause."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from abicheck_ops.abi import names
from abicheck_ops.abi.demangle import demangle
from abicheck_ops.abi.spelling import Reason, string_abi
from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.findings.finding import (
    MOST_FILES,
    Context,
    Difference,
    Finding,
    Need,
    Remedy,
    Rule,
    Wording,
)
from abicheck_ops.findings.loads import (
    MATCH_THE_HOST,
    USUAL_FLAGS,
    CannotLoad,
    claimed_release,
    file_line,
    rebuild_with_flags,
    rebuild_without_flags,
    weight,
)
from abicheck_ops.phrases import count, series, span
from abicheck_ops.trials.trial import Cause, Load, Trial
from abicheck_ops.versions import minor_numbers

_REBUILD = "Rebuild the op against the host's own headers, with the flags from `abicheck flags`."

_RULES = {
    Reason.CXX11_ABI: Rule(
        "cxx11-abi",
        "The other C++ string ABI",
        "libstdc++ has two `std::string` types, chosen by `_GLIBCXX_USE_CXX11_ABI`, and libc++ "
        "has a third. Every function that takes or returns a string has a different symbol "
        "under each. PyPI's TensorFlow changed to the new one in 2.9.",
        f"{_REBUILD} If it was built for another release, the flag alone will not help.",
    ),
    Reason.ABSEIL_LTS: Rule(
        "abseil-lts",
        "Another abseil LTS namespace",
        "abseil puts each release in its own inline namespace, such as `lts_20220623`, which "
        "becomes part of every symbol that mentions an abseil type.",
        f"{_REBUILD} Keep any other copy of abseil off the include path.",
    ),
    Reason.CXX_STANDARD: Rule(
        "cxx-standard",
        "Another C++ standard",
        "From C++17, `absl::string_view`, `absl::optional` and their like are aliases of the "
        "`std::` types. Before it they are types of their own, with other symbols.",
        "Rebuild the op with the `-std` that `abicheck flags` prints.",
    ),
    Reason.COMPILER_MANGLING: Rule(
        "compiler-mangling",
        "The same function, spelled by another compiler",
        "Clang 18 and later mangle some function templates differently from GCC and from "
        "earlier Clang.",
        "Rebuild the op with the host's kind of compiler. To match a host built by GCC, "
        "Clang takes `-fclang-abi-compat=17`.",
    ),
    Reason.MOVED_SYMBOL: Rule(
        "moved-symbol",
        "The function or one of its types has moved",
        "The host has the function under another namespace, or with a type that has a new "
        "home: `tensorflow::` to `tsl::` to `absl::`, or `c10::optional` to `std::optional`.",
        MATCH_THE_HOST,
    ),
    Reason.CHANGED_SIGNATURE: Rule(
        "changed-signature",
        "The function takes other parameters",
        "The host has a function of that name, with another signature.",
        MATCH_THE_HOST,
    ),
    Reason.HOST_VARIANT: Rule(
        "host-variant",
        "Built for another build of this release",
        "The op wants CUDA or ROCm and the host has none, or it uses symbols that only a "
        "sibling distribution exports, as `tensorflow` is to `tensorflow-cpu`. Or its import "
        "compares its own CUDA version with the host's, and raises.",
        "Install the build of the framework that the op was made for, or a build of the op "
        "that was made for this one.",
    ),
    Reason.NOT_LINKED: Rule(
        "not-linked",
        "The host has the symbol, out of this library's reach",
        "A library sees the process's global symbols and those of the libraries that it links. "
        "The host exports this symbol from a library that is neither.",
        "Link the library that the finding names. Put link flags after the source files, or "
        "the linker may drop them.",
    ),
    Reason.ABSENT_SYMBOL: Rule(
        "absent-symbol",
        "The host has nothing like the symbol",
        "No library in scope defines it, and the host has no near match. It was removed, "
        "has not been added yet, or belongs to code that the op's build left out.",
        MATCH_THE_HOST,
    ),
}
HOST_VARIANT = _RULES[Reason.HOST_VARIANT]
CXX11_ABI = _RULES[Reason.CXX11_ABI]
ABSENT_SYMBOL = _RULES[Reason.ABSENT_SYMBOL]

_FIXED_BY_FLAGS = (Reason.CXX11_ABI, Reason.CXX_STANDARD)
# Any two releases differ in these ways, so they are counted and not described one by one.
_API_CHANGES = {Reason.MOVED_SYMBOL, Reason.CHANGED_SIGNATURE, Reason.ABSENT_SYMBOL}
_ABSEIL_OWN_TYPE = re.compile(r"absl::(lts_\w+::)?(string_view|optional|variant|any)")
STRING_ABIS = {
    "old": "the old C++ string ABI (_GLIBCXX_USE_CXX11_ABI=0)",
    "new": "the new C++ string ABI (_GLIBCXX_USE_CXX11_ABI=1)",
    "libc++": "libc++",
}
_BUILDS = {"cpu": "CPU", "cuda": "CUDA", "rocm": "ROCm", "xpu": "XPU"}


class _Lacking(NamedTuple):
    """What one library lacks."""

    load: Load
    symbols: Mapping[str, Cause]
    gpu_libraries: Sequence[str]

    @property
    def importance(self) -> tuple[int, bool]:
        return weight(self.load)[0], not self.load.library.links_framework

    def __str__(self) -> str:
        parts = []
        if self.gpu_libraries:
            parts.append(f"needs {series(self.gpu_libraries)}")
        if self.symbols:
            parts.append(f"{count(len(self.symbols), 'symbol')} missing")
        return file_line(self.load, "; ".join(parts))


class MissingSymbols(CannotLoad):
    rules = tuple(_RULES.values())
    need = Need.OTHER_RELEASE

    def __init__(self, trial: Trial, lacking: Sequence[_Lacking]) -> None:
        # Leftovers that nobody loads are listed last, and do not get to decide the cause.
        self._lacking = sorted(lacking, key=lambda entry: (entry.importance, weight(entry.load)))
        super().__init__(trial, [entry.load for entry in self._lacking])
        most = self._lacking[0].importance
        self._deciding = [entry for entry in self._lacking if entry.importance == most]
        self._causes: dict[str, Cause] = {}  # by symbol
        self._gpu_libraries: list[str] = []
        for entry in self._deciding:
            self._causes.update(entry.symbols)
            self._gpu_libraries += entry.gpu_libraries
        self._reasons = {cause.reason for cause in self._causes.values()}
        if self._gpu_libraries:
            self._reasons.add(Reason.HOST_VARIANT)
        self._root = min(self._reasons)

    @classmethod
    def in_trial(
        cls, trial: Trial, context: Context, found: Sequence[Finding]
    ) -> Iterator[Finding]:
        lacking = []
        for load in trial.loads:
            # A missing library or symbol version has a finding of its own.
            symbols = {name.name: cause for name, cause in load.causes if cause.reason in _RULES}
            gpu_libraries = missing_gpu_libraries(load, trial)
            if symbols or gpu_libraries:
                lacking.append(_Lacking(load, symbols, gpu_libraries))
        if lacking:
            yield cls(trial, lacking)

    # The root cause

    @property
    def cause(self) -> Rule:
        return _RULES[self._root]

    @property
    def blames_flags(self) -> bool:  # type: ignore[override]
        return _flags_explain(self._reasons) and not self._is_other_release

    @cached_property
    def _stacked_reasons(self) -> set[Reason]:
        """The differences that some symbols have on top of their cause."""
        stacked: set[Reason] = set()
        for cause in self._causes.values():
            stacked.update(cause.also)
        return stacked

    @cached_property
    def _fitting_minors(self) -> list[str]:
        """The other minor releases that have all its symbols, oldest first."""
        trial = self.trial
        # With a wrong flag, a small op may fit an old release by luck alone.
        if trial.is_for_another_release or _flags_explain(self._reasons | self._stacked_reasons):
            return []
        loading = trial.survey.loading if trial.survey else ()
        minors = {build.release.minor or build.version for build in loading}
        if trial.build.release.minor in minors:
            return []
        return sorted(minors, key=minor_numbers)

    @property
    def _is_other_release(self) -> bool:
        return self.trial.is_for_another_release or bool(self._fitting_minors)

    def _showing(self, reason: Reason) -> dict[str, Cause]:
        """Returns the symbols that have this difference, as their cause or on top of it."""
        causes = self._causes.items()
        return {name: cause for name, cause in causes if reason in (cause.reason, *cause.also)}

    @property
    def _has_clang_18_names(self) -> bool:
        """For `compiler-mangling`: whether the op has the longer spelling, and not the host."""
        name, cause = next(iter(self._showing(Reason.COMPILER_MANGLING).items()))
        return len(name) > len(cause.host_has or "")

    # Words

    def wording(self) -> Wording:
        trial = self.trial
        explanation = []
        if len(self._lacking) > MOST_FILES:
            only_ops = all(load.library.op_of for load in trial.loads)
            whole = count(len(trial.loads), "op library" if only_ops else "library")
            explanation.append(f"That is {len(self._lacking)} of its {whole}.")
        if cuda := other_cuda(trial, self.loads):
            explanation.append(cuda)
        return Wording(
            self.headline,
            list(map(str, self._lacking)),
            [*explanation, *self._explanation()],
            self._differences(),
            self._provenance() if self.is_fatal else (),
            self.consequence,
            self._describe(self._root),
        )

    def _explanation(self) -> Iterator[str]:
        trial, root = self.trial, self._root
        if self._fitting_minors:
            releases = f"{trial.framework.title} {span(self._fitting_minors)}"
            yield f"It was built for another release: its symbols are those of {releases}."
        elif trial.is_for_another_release:
            yield f"It was built for another release: {claimed_release(trial)}."
        yield self._describe(root)
        for reason in sorted((self._reasons | self._stacked_reasons) - {root, *_API_CHANGES}):
            yield re.sub(r"^It (was )?", r"It \1also ", self._describe(reason))
        changed = sum(cause.reason in _API_CHANGES - {root} for cause in self._causes.values())
        if changed:
            subject = f"{changed} other symbols have" if changed > 1 else "Another symbol has"
            flags = ", so no compiler flag alone fixes it" if root in _FIXED_BY_FLAGS else ""
            yield f"{subject} moved, changed or gone{flags}."

    def _describe(self, reason: Reason) -> str:
        trial, shown = self.trial, self._showing(reason)
        title, symbols = trial.framework.title, count(len(shown), "symbol")
        wanted, has = list(shown), [cause.host_has or "" for cause in shown.values()]
        if reason is Reason.CXX11_ABI:
            present = STRING_ABIS[_string_abi_of(has) or "old"].replace("C++ string ABI", "one")
            built = STRING_ABIS[_string_abi_of(wanted) or "old"]
            return f"It was built with {built}; this {title} has {present}."
        if reason is Reason.ABSEIL_LTS:
            built = names.abseil_namespace(wanted) or "with no LTS namespace"
            present = trial.build.host.abseil or names.abseil_namespace(has) or "no LTS namespace"
            return f"It was built against abseil {built}; this {title} has {present}."
        if reason is Reason.CXX_STANDARD:
            is_older = _ABSEIL_OWN_TYPE.search(demangle(wanted[0]))
            ops, hosts = ("C++14 or older", "C++17") if is_older else ("C++17 or later", "C++14")
            return f"It was built as {ops}; this {title} as {hosts}, with other abseil types."
        if reason is Reason.COMPILER_MANGLING:
            compilers = ["Clang 18 or later", "GCC or an older Clang"]
            ops, hosts = compilers if self._has_clang_18_names else reversed(compilers)
            return f"It spells {symbols} as {ops} does; this {title} as {hosts} does."
        if reason is Reason.HOST_VARIANT:
            return self._describe_variant()
        if reason is Reason.NOT_LINKED:
            holders = series(_places_in(shown)) or "the GPU runtime"
            return f"It does not link {holders}, which has {symbols} it uses."
        if reason is Reason.MOVED_SYMBOL:
            return f"This {title} has {symbols} under other namespaces."
        if reason is Reason.CHANGED_SIGNATURE:
            return f"This {title} has {count(len(shown), 'function')} with other parameters."
        if not any(map(trial.framework.should_export, wanted)) and not self._is_other_release:
            return f"It uses {symbols} that no library of it or of this {title} defines."
        return f"It uses {symbols} that nothing in this {title} resembles."

    def _describe_variant(self) -> str:
        trial, shown = self.trial, self._showing(Reason.HOST_VARIANT)
        build = trial.build
        if gpu_names := [*self._gpu_libraries, *filter(names.is_gpu_symbol, shown)]:
            wanted = f"{names.platform_wanted(gpu_names)} build of {trial.framework.title}"
            present = _BUILDS.get(build.host.accelerator, "other")
            return f"It needs the {wanted}; {build} is the {present} build."
        symbols, siblings = count(len(shown), "symbol"), series(_places_in(shown))
        text = f"It uses {symbols} that {siblings} exports and {build} does not"
        offered = [declared for declared in trial.claim.declared if declared.name == build.name]
        if offered and not trial.is_for_another_release:
            text += f", although its metadata offers {offered[0]} too"
        return f"{text}."

    def _differences(self) -> list[Difference]:
        """Those that show the root cause alone come first, and of those the shortest."""

        def clarity(name: str) -> tuple[Reason, bool, int, int]:
            cause = self._causes[name]
            shown = demangle(name) if self.is_fatal else name  # A healthy run loads no demangler.
            return cause.reason, not cause.host_has, len(cause.also), len(shown)

        differences = []
        for name in sorted(self._causes, key=clarity):
            has = self._causes[name].host_has
            differences.append(Difference(name, None if has == name else has))
        return differences

    def _provenance(self) -> list[str]:
        """Says how one library that shows the cause was built. The others may differ."""
        if self.trial.package.stand_in:
            return []
        shown = self._showing(self._root).keys()
        showing = [entry for entry in self._deciding if not shown.isdisjoint(entry.symbols)]
        libraries = [entry.load.library for entry in showing or self._deciding]
        sample = max(libraries, key=lambda library: len(library.imports))
        compiler, flags = self.trial.package.toolchain(sample.file.path)
        parts = [" ".join(flags)] if flags else []
        if abi := _string_abi_of(sample.imports):
            parts.append(abi if abi == "libc++" else f"the {abi} string ABI")
        if abseil := names.abseil_namespace(sample.imports):
            parts.append(f"abseil {abseil}")
        text = f" by {compiler}" if compiler else ""
        if parts:
            text += f" with {series(parts)}"
        return [f"it was built{text}"] if text else []

    # Remedies

    def remedies(self, catalog: Catalog) -> list[Remedy]:
        usual = super().remedies(catalog)
        gpu_names = [*self._gpu_libraries, *filter(names.is_gpu_symbol, self._causes)]
        if self._root is not Reason.HOST_VARIANT or self._is_other_release or not gpu_names:
            return usual
        gpu, title = names.platform_wanted(gpu_names), self.trial.framework.title
        other_package = f"install or make a build of it that does not need {gpu}"
        if catalog.variants(self.trial.framework).has(self.package_name):
            other_package = (
                f"take the build for the same device as {title}, from the index that it came from"
            )
        other_host = Remedy(f"install the {gpu} build of this {title}")
        commands = [remedy for remedy in usual if remedy.command]
        return [*(commands or [other_host]), Remedy(other_package)]

    def rebuilding(self) -> Remedy:
        if self._root is Reason.COMPILER_MANGLING:  # The usual flags give the same symbols again.
            compiler = "Clang 18 or later"
            if self._has_clang_18_names:
                compiler = "GCC, or with Clang and -fclang-abi-compat=17"
            return Remedy(f"rebuild it with {compiler}, and {USUAL_FLAGS}")
        if self._root in _FIXED_BY_FLAGS and self._is_other_release:
            # Spelling out an ABI flag would make it look like the fix.
            return rebuild_without_flags(self.trial)
        return rebuild_with_flags(self.trial, self._link_flags())

    def _link_flags(self) -> list[str]:
        """Returns the flags for the host's libraries that have the symbols, and are not linked."""
        holders = _places_in(self._showing(Reason.NOT_LINKED))
        flags = []
        for library in self.trial.imported.libraries:
            if library.name in holders:
                if self.trial.build.source == "installed" and not library.is_system:
                    flags.append(f"-L{os.path.normpath(os.path.dirname(library.path))}")
                flags.append(f"-l:{library.name}")
        return flags


def missing_gpu_libraries(load: Load, trial: Trial) -> list[str]:
    """Returns the framework's GPU libraries that a library needs and this build does not have."""
    missing = []
    for need in load.outcome.plan.not_found:
        if trial.framework.is_own_library(need.name) and names.is_gpu_library(need.name):
            missing.append(need.name)
    return missing


def other_cuda(trial: Trial, loads: Sequence[Load]) -> str | None:
    """Says so, if they lack the libraries of one CUDA and the framework was built for another."""
    for load in loads:
        for need in load.outcome.plan.not_found:
            if wanted := names.cuda_version_of(need.name):
                present = trial.build.cuda_version(trial.imported)
                if present in (None, wanted):
                    return None
                return (
                    f"It is for CUDA {wanted}, and this {trial.build.name} is for CUDA {present}."
                )
    return None


def _flags_explain(reasons: set[Reason]) -> bool:
    return reasons <= {*_FIXED_BY_FLAGS, Reason.NOT_LINKED}


def _string_abi_of(symbols: Sequence[str]) -> str | None:
    return next(filter(None, map(string_abi, symbols)), None)


def _places_in(causes: Mapping[str, Cause]) -> list[str]:
    places: list[str] = []
    for cause in causes.values():
        places += cause.where
    return places
