"""What one missing symbol reveals, by its spelling and by which releases export it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from abicheck_ops import _core
from abicheck_ops.abi.demangle import demangle
from abicheck_ops.abi.names import abseil_namespace, is_gpu_symbol
from abicheck_ops.abi.spelling import Match, Reason, nearest, string_abi
from abicheck_ops.explanations.case import Case, Reading
from abicheck_ops.explanations.fixes import install_build, matching, rebuild, rebuild_command
from abicheck_ops.explanations.libraries import (
    import_first,
    mixed_system_libraries,
    other_copy,
    reinstall_framework,
)
from abicheck_ops.frameworks.build import Build
from abicheck_ops.frameworks.framework import Framework
from abicheck_ops.result import Fix
from abicheck_ops.versions import Release

_STRING_ABIS = {
    "old": "The op was built with the old C++ string ABI, _GLIBCXX_USE_CXX11_ABI=0.",
    "new": "The op was built with the new C++ string ABI, _GLIBCXX_USE_CXX11_ABI=1.",
    "libc++": "It takes libc++'s types, and the published frameworks use libstdc++.",
}
_DIFFERENCES = {
    Reason.CXX11_ABI: "with the other string ABI",
    Reason.CXX_STANDARD: "as built for another C++ standard",
    Reason.MOVED_SYMBOL: "in another namespace",
    Reason.COMPILER_MANGLING: "as another compiler spells it",
}


def read_symbol(case: Case) -> Reading:
    symbol, framework = case.message.symbol or "", case.framework
    if case.message.version:
        return other_copy(case, case.message.version)
    if "::" in symbol:
        return matching(case).after("The log has it demangled, so it cannot be looked up.")
    exporting = case.exporters
    if not exporting and symbol.startswith("_Z") and demangle(symbol) == symbol:
        cut = "It cannot be demangled and no catalogued release has it, so it may be cut short."
        return matching(case).after(cut)
    if framework is None or not (exporting or _belongs_to(framework, symbol)):
        return _foreign(case)
    if exporting:
        exported = f"It is exported by {case.catalog.describe(exporting)}."
    else:
        exported = f"No catalogued {case.title} release exports it; the oldest is {case.builds[0]}."
    if case.is_frameworks_own:
        return reinstall_framework(case).after(exported)
    return _against_host(case, symbol, exporting).after(exported)


def _belongs_to(framework: Framework, symbol: str) -> bool:
    """Whether a symbol is in its namespaces. An op's function may take its types too."""
    bundled = (*framework.bundled_namespaces, "absl", "google")
    is_bundled = _core.outer_namespace(symbol) in bundled or symbol.startswith("Absl")
    return is_bundled or symbol in framework.own_symbols


def _foreign(case: Case) -> Reading:
    """Explains a symbol of the op itself, or of some other library."""
    if case.is_frameworks_own:
        cause = f"It should come from a library that {case.title} needs, and another copy has won."
        return reinstall_framework(case).after(cause)
    if case.is_system_library:
        return mixed_system_libraries(case)
    cause = (
        "No catalogued framework exports it, and its name is not in their namespaces. So it should "
        "come from the op itself or from another library: either the build left out the file that "
        "defines it, such as a CUDA source, or another version of that library was loaded."
    )
    if case.published:
        return matching(case).after(cause)
    text = f"rebuild {case.who} from a clean build folder, with all its sources and libraries"
    command = rebuild_command(case)
    if case.message.library and case.is_installed and command is None:
        text = f"install another build of {case.who}; if you have its source, build all of it again"
    return Reading([cause], [Fix(text, command)])


def _against_host(case: Case, symbol: str, exporting: Sequence[Build]) -> Reading:
    host = case.host
    if host and host.device == "cpu" and is_gpu_symbol(symbol):
        cause = f"It is part of the GPU code, and the log shows {host}, a build for the CPU alone."
        fix = Fix(f"install a GPU build of {case.title}, or a CPU build of {case.who}")
        return Reading([cause], [fix])
    if host and not host.is_from_pypi and _has_other_strings(symbol, host.cxx11_abi):
        return _other_string_abi(case, symbol, exporting)
    if host and host.builds:
        for build in reversed(host.builds):
            if build not in exporting and not _differs_only_on_pypi(case, symbol, build):
                return matching(case).after(*_difference(case, symbol, build, exporting))
        return _exported_anyway(case, symbol)
    if set(case.builds).issubset(exporting):
        return _exported_anyway(case, symbol)
    return matching(case).after(*_unknown_host(case, symbol, exporting))


def _has_other_strings(symbol: str, cxx11_abi: bool | None) -> bool:
    return (string_abi(symbol), cxx11_abi) in (("old", True), ("new", False))


def _differs_only_on_pypi(case: Case, symbol: str, build: Build) -> bool:
    """Whether PyPI's build lacks it only for a string ABI that the log's build does not share."""
    assert case.host is not None
    if case.host.cxx11_abi in (None, build.host.cxx11_abi):
        return False
    match = _nearest(case, symbol, build)
    return match is not None and match.differences == (Reason.CXX11_ABI,)


def _other_string_abi(case: Case, symbol: str, exporting: Sequence[Build]) -> Reading:
    """For a build of the framework whose label shows that it has not the op's string ABI."""
    host = case.host
    assert host is not None
    channel = case.shown.facts.get("conda_channel") if not host.shown.label else None
    origin = f" from conda's channel {channel}" if channel else ""
    shown = f"The log shows {host}{origin}, which has the {'new' if host.cxx11_abi else 'old'} one"
    fixes = list(matching(case).fixes)
    if host.builds and host.builds[-1] in exporting and (on_pypi := case.host_on_pypi):
        shown += ", unlike PyPI's build of that release"
        same = Release(on_pypi.name, "+".join(filter(None, (on_pypi.version, on_pypi.label))))
        fixes.append(install_build(case, f"keep {case.who}, and install {same}", same))
    return Reading([*_spelling(symbol, None), f"{shown}."], fixes)


def _difference(case: Case, symbol: str, build: Build, exporting: Sequence[Build]) -> Iterator[str]:
    """Says what the release in the log has in place of a symbol that PyPI's build of it lacks."""
    assert case.host is not None
    which = "which" if case.host.is_from_pypi else "whose build on PyPI"
    shown = f"The log shows {case.host}, {which}"
    abseil, match = build.host.abseil, _nearest(case, symbol, build)
    hosts_abi = {True: "new", False: "old", None: None}[case.host.cxx11_abi]
    yield from _spelling(symbol, match, hosts_abi)
    if abseil and abseil_namespace([symbol]) not in (None, abseil):
        yield f"{shown} has abseil {abseil}."
    elif match:
        yield f"{shown} has it {_DIFFERENCES.get(match.differences[0], 'with other parameters')}."
    else:
        yield f"{shown} has nothing like it, so the op was built against another release."
    if match:
        yield f"It has {demangle(match.has)}."
    if siblings := [other for other in exporting if other.version == build.version]:
        yield f"{siblings[0]}, another build of that release, has it."


def _exported_anyway(case: Case, symbol: str) -> Reading:
    """Explains a symbol that every catalogued release that the log allows does export."""
    host, framework, title = case.host, case.framework, case.title
    assert framework is not None
    other = "another build, such as conda's, one from source, or one for another device"
    sentences = []
    if host and host.builds:
        is_among = host.builds[-1] in case.exporters
        having = f"PyPI's build of {host.shown.name} {host.shown.public} is among them."
        sentences.append(having if is_among else f"{host} has that string ABI, and should have it.")
        cause = f"what was loaded is another release, or {other}"
    elif host:
        sentences.append(f"The log shows {host}, which is not catalogued.")
        cause = "the op is for another release"
    else:
        cause = f"the {title} that was loaded is older than all those, or is {other}"
    sentences += _spelling(symbol, None)
    if case.published:  # It has been seen to load, so it is linked well.
        return matching(case).after(*sentences, f"So {cause}.")
    unlinked = f"the op does not link {title}'s library, or came before `import {framework.module}`"
    if case.is_installed and case.module:
        fixes = [rebuild(case), import_first(case, framework)]
        return Reading([*sentences, f"Either {cause}; or {unlinked}."], fixes)
    fixes = [_link(case), import_first(case, framework)]
    return Reading([*sentences, f"Either {unlinked}; or {cause}."], fixes)


def _link(case: Case) -> Fix:
    known = case.host.builds if case.host else case.builds
    flags = "these flags"
    if known:  # A release that the catalog lacks may name its library differently.
        flags = f"{known[-1].host.link_flags[0]} and the rest of these"
    return Fix(f"compile and link it with {flags}, after its sources", "abicheck flags")


def _unknown_host(case: Case, symbol: str, exporting: Sequence[Build]) -> Iterator[str]:
    """Says what can be said if the log shows no catalogued release.

    That later releases dropped a symbol does not show which release the op was built for.
    """
    twin = _string_abi_twin(case, symbol, exporting)
    yield from _spelling(symbol, twin)
    if case.host:
        yield f"The log shows {case.host}, which is not catalogued."
    else:
        yield f"The log does not show which {case.title} was installed."
    if twin or string_abi(symbol) in ("old", "new"):
        yield (
            f"Either that {case.title} has the other string ABI, which differs between releases "
            "and between pip's, conda's and source builds, or the op is for another release."
        )
    else:
        yield f"The op was built against another release or build than the installed {case.title}."


def _string_abi_twin(case: Case, symbol: str, exporting: Sequence[Build]) -> Match | None:
    """Returns the same function with the other string ABI, if some release has that."""
    # The releases on either side of those that have it are the likeliest to have it respelled.
    neighbours = []
    for older, newer in zip(case.builds, case.builds[1:]):
        if older in exporting and newer not in exporting:
            neighbours.append(newer)
        elif newer in exporting and older not in exporting:
            neighbours.append(older)
    for build in neighbours or case.builds[:1]:
        match = _nearest(case, symbol, build)
        if match and match.differences == (Reason.CXX11_ABI,):
            return match
    return None


def _nearest(case: Case, symbol: str, build: Build) -> Match | None:
    assert case.releases is not None
    return nearest(symbol, *_core.similar_exports(case.releases.modules(build), [symbol])[0])


def _spelling(symbol: str, match: Match | None, hosts_abi: str | None = None) -> Iterator[str]:
    # A function that only returns a string shows the old ABI by the lack of a tag.
    is_untagged = match and "B5cxx11" in match.has and "cxx11" not in symbol
    abi = string_abi(symbol)
    if abi is None and is_untagged:
        abi = "old"
    if abi and abi != hosts_abi:
        yield _STRING_ABIS[abi]
    if abseil := abseil_namespace([symbol]):
        yield f"The op was built against abseil {abseil}."
    if "4absl" in symbol and "11string_view" in symbol:
        yield "It takes absl::string_view, so the op was built as C++14 or older."
