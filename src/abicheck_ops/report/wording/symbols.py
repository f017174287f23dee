"""Words for missing symbols and their root cause."""

from __future__ import annotations

import re
from collections.abc import Iterator

from abicheck_ops.abi import names as accelerators
from abicheck_ops.abi.demangle import demangle
from abicheck_ops.abi.names import abseil_namespace
from abicheck_ops.abi.spelling import string_abi
from abicheck_ops.codes import Code
from abicheck_ops.diagnose.finding import Finding
from abicheck_ops.diagnose.libraries import other_cuda
from abicheck_ops.diagnose.root_cause import MENDED_BY_FLAGS, RootCause
from abicheck_ops.diagnose.symbols import Lacking, MissingSymbols, Provenance
from abicheck_ops.phrases import count, series, span
from abicheck_ops.report.wording.parts import (
    MOST_FILES,
    Difference,
    Wording,
    cannot_load,
    claimed_release,
    consequence,
    file_lines,
    other_cuda_sentence,
)
from abicheck_ops.trials.trial import Trial

# Any two releases differ in these ways, so they are counted and not described one by one.
_API_CHANGES = (Code.MOVED_SYMBOL, Code.CHANGED_SIGNATURE, Code.ABSENT_SYMBOL)
_ABSEIL_OWN_TYPE = re.compile(r"absl::(lts_\w+::)?(string_view|optional|variant|any)")
_STRING_ABIS = {
    "old": "the old C++ string ABI (_GLIBCXX_USE_CXX11_ABI=0)",
    "new": "the new C++ string ABI (_GLIBCXX_USE_CXX11_ABI=1)",
    "libc++": "libc++",
}
_BUILDS = {"cpu": "CPU", "cuda": "CUDA", "rocm": "ROCm"}


def missing_symbols(finding: Finding, evidence: MissingSymbols) -> Wording:
    trial, root = evidence.trial, evidence.root
    cuda = other_cuda(trial, (library.load for library in evidence.libraries))
    first = [other_cuda_sentence(cuda, trial)] if cuda else []
    return Wording(
        cannot_load(finding, trial),
        file_lines((library.load, _lacks(library)) for library in evidence.libraries),
        [*_share(trial, len(evidence.libraries)), *first, *_explanation(root, trial)],
        _differences(root, finding.severity == "error"),
        list(_provenance(evidence.provenance)),
        consequence(finding, trial),
        _cause(root.code, root, trial),
    )


def _lacks(library: Lacking) -> str:
    lacks = [f"needs {series(library.gpu_libraries)}"] if library.gpu_libraries else []
    lacks += [f"{count(len(library.symbols), 'symbol')} missing"] if library.symbols else []
    return "; ".join(lacks)


def _share(trial: Trial, failing: int) -> Iterator[str]:
    if failing > MOST_FILES:
        only_ops = all(load.library.op_of for load in trial.loads)
        whole = count(len(trial.loads), "op library" if only_ops else "library")
        yield f"That is {failing} of its {whole}."


def _differences(root: RootCause, is_error: bool) -> list[Difference]:
    """Those that show the root cause alone come first, and of those the shortest."""

    def clarity(name: str) -> tuple[Code, bool, int, int]:
        cause = root.causes[name]
        shown = demangle(name) if is_error else name  # A healthy run loads no demangler.
        return cause.code, not cause.host_has, len(cause.also), len(shown)

    pairs = ((name, root.causes[name].host_has) for name in sorted(root.causes, key=clarity))
    return [Difference(name, None if has == name else has) for name, has in pairs]


def _provenance(provenance: Provenance) -> Iterator[str]:
    (compiler, flags), abi, abseil = provenance
    strings = abi and (abi if abi == "libc++" else f"the {abi} string ABI")
    parts = series(filter(None, (" ".join(flags), strings, abseil and f"abseil {abseil}")))
    if compiler or parts:
        yield f"it was built{f' by {compiler}' if compiler else ''}{parts and f' with {parts}'}"


def _explanation(root: RootCause, trial: Trial) -> Iterator[str]:
    if minors := root.fitting_minors:
        releases = f"{trial.framework.title} {span(minors)}"
        yield f"It was built for another release: its symbols are those of {releases}."
    elif root.is_other_release:
        yield f"It was built for another release: {claimed_release(trial)}."
    yield _cause(root.code, root, trial)
    stacked = {code for cause in root.causes.values() for code in cause.also}
    for code in sorted({*root.codes, *stacked} - {root.code, *_API_CHANGES}):
        yield re.sub(r"^It (was )?", r"It \1also ", _cause(code, root, trial))
    others = {*_API_CHANGES} - {root.code}
    if changed := sum(cause.code in others for cause in root.causes.values()):
        subject = f"{changed} other symbols have" if changed > 1 else "Another symbol has"
        flags = ", so no compiler flag alone mends it" if root.code in MENDED_BY_FLAGS else ""
        yield f"{subject} moved, changed or gone{flags}."


def _cause(code: Code, root: RootCause, trial: Trial) -> str:
    title, shown = trial.framework.title, root.showing(code)
    wanted, has = list(shown), [cause.host_has or "" for cause in shown.values()]
    symbols = count(len(shown), "symbol")
    if code is Code.CXX11_ABI:
        ops, hosts = (next(filter(None, map(string_abi, side)), "old") for side in (wanted, has))
        present = _STRING_ABIS[hosts].replace("C++ string ABI", "one")
        return f"It was built with {_STRING_ABIS[ops]}; this {title} has {present}."
    if code is Code.ABSEIL_LTS:
        built = abseil_namespace(wanted) or "with no LTS namespace"
        present = trial.build.host.abseil or abseil_namespace(has) or "no LTS namespace"
        return f"It was built against abseil {built}; this {title} has {present}."
    if code is Code.CXX_STANDARD:
        is_older = _ABSEIL_OWN_TYPE.search(demangle(wanted[0]))
        ops, hosts = ("C++14 or older", "C++17") if is_older else ("C++17 or later", "C++14")
        return f"It was built as {ops}; this {title} as {hosts}, with other abseil types."
    if code is Code.COMPILER_MANGLING:
        compilers = ["Clang 18 or later", "GCC or an older Clang"]
        ops, hosts = compilers if root.has_clang_18_names else reversed(compilers)
        return f"It spells {symbols} as {ops} does; this {title} as {hosts} does."
    if code is Code.HOST_VARIANT:
        return _other_variant(root, trial)
    if code is Code.NOT_LINKED:
        holders = series(name for cause in shown.values() for name in cause.where)
        return f"It does not link {holders or 'the GPU runtime'}, which has {symbols} it uses."
    if code is Code.MOVED_SYMBOL:
        return f"This {title} has {symbols} under other namespaces."
    if code is Code.CHANGED_SIGNATURE:
        return f"This {title} has {count(len(shown), 'function')} with other parameters."
    if not any(map(trial.framework.should_export, wanted)) and not root.is_other_release:
        return f"It uses {symbols} that no library of it or of this {title} defines."
    return f"It uses {symbols} that nothing in this {title} resembles."


def _other_variant(root: RootCause, trial: Trial) -> str:
    build, shown = trial.build, root.showing(Code.HOST_VARIANT)
    if gpu_names := [*root.gpu_libraries, *filter(accelerators.is_gpu_symbol, shown)]:
        wanted = f"{accelerators.platform_wanted(gpu_names)} build of {trial.framework.title}"
        present = _BUILDS.get(build.host.accelerator, "other")
        return f"It needs the {wanted}; {build} is the {present} build."
    siblings = series(name for cause in shown.values() for name in cause.where)
    text = f"It uses {count(len(shown), 'symbol')} that {siblings} exports and {build} does not"
    offered = [declared for declared in trial.claim.declared if declared.name == build.name]
    if offered and not trial.is_for_another_release:
        text += f", although its metadata offers {offered[0]} too"
    return f"{text}."
