"""Puts a root cause into sentences."""

from __future__ import annotations

import re
from collections.abc import Iterator

from abicheck_ops.demangle import demangle
from abicheck_ops.diagnose import accelerators
from abicheck_ops.diagnose.evidence import Case
from abicheck_ops.diagnose.root_cause import MENDED_BY_FLAGS, RootCause
from abicheck_ops.diagnose.spelling import string_abi
from abicheck_ops.hosts.facts import abseil_namespace
from abicheck_ops.phrases import count, series
from abicheck_ops.rules import RANK

_DRIFT = ("moved-symbol", "changed-signature", "absent-symbol")
_ABSEIL_OWN_TYPE = re.compile(r"absl::(lts_\w+::)?(string_view|optional|variant|any)")
_STRING_ABIS = {
    "old": "the old C++ string ABI (_GLIBCXX_USE_CXX11_ABI=0)",
    "new": "the new C++ string ABI (_GLIBCXX_USE_CXX11_ABI=1)",
    "libc++": "libc++",
}
_BUILDS = {"cpu": "CPU", "cuda": "CUDA", "rocm": "ROCm"}


def describe(root: RootCause, case: Case) -> Iterator[str]:
    if root.release_gap:
        yield f"It was built for another release: {root.release_gap}."
    yield _sentence(root.code, root, case)
    stacked = {code for cause in root.causes.values() for code in cause.also}
    for code in sorted({*root.codes, *stacked} - {root.code, *_DRIFT}, key=RANK.__getitem__):
        yield re.sub(r"^It (was )?", r"It \1also ", _sentence(code, root, case))
    drifted = sum(each.code in _DRIFT and each.code != root.code for each in root.causes.values())
    if drifted:
        others = f"{drifted} other symbols have" if drifted > 1 else "Another symbol has"
        flags = ", so no compiler flag alone mends it" if root.code in MENDED_BY_FLAGS else ""
        yield f"{others} moved, changed or gone{flags}."


def _sentence(code: str, root: RootCause, case: Case) -> str:
    framework, info = case.running.framework, case.running.info
    title = framework.title if framework else "process"
    shown = root.showing(code)
    wanted, has = list(shown), [cause.host_has or "" for cause in shown.values()]
    symbols = count(len(shown), "symbol")
    if code == "cxx11-abi":
        theirs, ours = (next(filter(None, map(string_abi, each)), "old") for each in (wanted, has))
        present = _STRING_ABIS[ours].replace("C++ string ABI", "one")
        return f"It was built with {_STRING_ABIS[theirs]}; this {title} has {present}."
    if code == "abseil-lts":
        built = abseil_namespace(wanted) or "with no LTS namespace"
        present = (info and info.abseil) or abseil_namespace(has) or "no LTS namespace"
        return f"It was built against abseil {built}; this {title} has {present}."
    if code == "cxx-standard":
        is_older = _ABSEIL_OWN_TYPE.search(demangle(wanted[0]))
        theirs, ours = ("C++14 or older", "C++17") if is_older else ("C++17 or later", "C++14")
        return f"It was built as {theirs}; this {title} as {ours}, with other abseil types."
    if code == "compiler-mangling":
        compilers = ["Clang 18 or later", "GCC or an older Clang"]
        theirs, ours = compilers if root.has_clang_18_names else reversed(compilers)
        return f"It spells {symbols} as {theirs} does; this {title} as {ours} does."
    if code == "host-variant":
        return _variant(root, case, title)
    if code == "not-linked":
        holders = series(name for cause in shown.values() for name in cause.where)
        return f"It does not link {holders or 'the GPU runtime'}, which has {symbols} it uses."
    if code == "moved-symbol":
        return f"This {title} has {symbols} under other namespaces."
    if code == "changed-signature":
        return f"This {title} has {count(len(shown), 'function')} with other parameters."
    return f"It uses {symbols} that nothing in this {title} resembles."


def _variant(root: RootCause, case: Case, title: str) -> str:
    info, shown = case.running.info, root.showing("host-variant")
    assert info is not None
    if gpu_names := [*root.gpu_libraries, *filter(accelerators.is_gpu_symbol, shown)]:
        wanted, build = accelerators.platform_wanted(gpu_names), _BUILDS.get(info.accelerator)
        return f"It needs the {wanted} build of {title}; {info} is the {build or 'other'} build."
    builds = series(name for cause in shown.values() for name in cause.where)
    text = f"It uses {count(len(shown), 'symbol')} that {builds} exports and {info} does not"
    offered = [each for each in case.claim.declared if each.name == info.name]
    if offered and case.claim.admits(info.version):
        text += f", although its metadata offers {offered[0]} too"
    return f"{text}."
