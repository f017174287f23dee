"""What a wheel's name, or the address of its page, says that it was built for.

Many op packages publish a wheel for each build of PyTorch, outside PyPI. Each project spells that
in its own way: `+cu12torch2.6cxx11abiFALSE`, `+pt25cu121`, or `/dist/cu118/torch2.1/index.html`.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import unquote

from abicheck_ops.catalog.variants import Variants
from abicheck_ops.environments.stack import Pin
from abicheck_ops.frameworks.build import Build
from abicheck_ops.packages.claim import minors_in_label
from abicheck_ops.packages.op_package import KnownPackage
from abicheck_ops.versions import Release, Variant, minor_numbers, minor_of, variant_in

# A major version of two digits, as in `torch25.11`, names one of NVIDIA's containers.
_RELEASE = re.compile(
    r"(?P<word>pyt|pt|torch)[.-]?(?P<number>[12]\.\d{1,2}|[12]\d{1,3}(?!\.\d))(?!\d)"
    r"(\.\d+)?(?P<or_later>andhigher)?"
)


class WheelClaim(NamedTuple):
    """The build of a framework that a wheel is said to be for."""

    evidence: str  # what says so, such as `its wheel's name`
    minors: Sequence[str] = ()  # several if the name can be read in several ways; none if unsaid
    variant: Variant = Variant()
    or_later: bool = False
    framework: str = ""  # its key

    def admits(self, version: str) -> bool:
        if self.or_later:
            return minor_numbers(version) >= min(map(minor_numbers, self.minors))
        return not self.minors or minor_of(version) in self.minors

    def fits(self, build: Build) -> bool:
        is_alike = self.variant.runs_on(build.variant) and self.variant.has_strings(build.cxx11_abi)
        return is_alike and self.admits(build.version)


def release_in_wheel_name(pin: Pin) -> Release | None:
    """Returns the release of the wheel that a pin's URL or path leads to."""
    return Release(pin.name, pin.wheel_name.split("-")[1]) if pin.wheel_name else None


def claim_of(
    pin: Pin, known: KnownPackage, variants: Variants, architecture: str
) -> WheelClaim | None:
    """Returns None if neither the name nor the page says anything."""
    release = release_in_wheel_name(pin) or pin.release
    evidence = "its wheel's name" if pin.wheel_name else "its version"
    claim = _read(release.label if release else "", evidence, variants, architecture)
    if claim and claim.minors:
        return claim
    on_pages = {_read(page, "its page", variants, architecture) for page in _pages(pin, known)}
    on_pages.discard(None)
    # The installer may take the wheel from any of several pages.
    return on_pages.pop() if len(on_pages) == 1 else claim


def _pages(pin: Pin, known: KnownPackage) -> list[str]:
    """Returns the paths of the package's own pages among those that the pin may come from."""
    if not known.framework:
        return []
    if pin.url:
        return [_path(pin.url).rpartition("/")[0]] if pin.wheel_name and "://" in pin.url else []
    pages = []
    for url in pin.indexes:
        is_same_site = known.wheels_page and _site(url) == _site(known.wheels_page)
        if is_same_site or f"/{pin.name}/" in url:
            pages.append(_path(url))
    return pages


def _site(url: str) -> str:
    return url.partition("://")[2].partition("/")[0].rpartition("@")[2]


def _path(url: str) -> str:
    return unquote(re.split("[?#]", url)[0].partition("://")[2].partition("/")[2])


def _read(text: str, evidence: str, variants: Variants, architecture: str) -> WheelClaim | None:
    text = text.lower()
    variant = variant_in(text)
    match = _RELEASE.search(text)
    if match is None:
        return WheelClaim(evidence, variant=variant) if variant.accelerator else None
    minors = minors_in_label(match["number"])
    # `210` is 2.10 after PyG's `pt`, and may be 2.1.0 elsewhere. Only one of them has this CUDA.
    if match["word"] == "pt":
        minors = minors[:1]
    possible = [it for it in minors if variant.label in variants.labels_for(it, architecture)]
    if variant.cxx11_abi is None and len(possible) == 1:
        abi = variants.string_abi(possible[0], variant.label, architecture)
        variant = variant._replace(cxx11_abi=abi)
    return WheelClaim(evidence, tuple(possible or minors), variant, bool(match["or_later"]))


def wheel_to_look_for(known: KnownPackage, version: str, build: Release, variant: Variant) -> str:
    """Says where a package's makers publish the wheel for one build of the framework."""
    fields = {
        "version": version,
        "torch": build.minor,
        "torch_full": build.public,
        "label": variant.label,
        "cuda": variant.toolkit if variant.cuda_major else "",
        "cuda_major": variant.cuda_major,
        "abi": "" if variant.cxx11_abi is None else str(variant.cxx11_abi).upper(),
    }
    needed = re.findall(r"\{(\w+)\}", known.wheels_page + known.wheel_hint)
    if not known.wheels_page or not all(fields[name] for name in needed):
        return ""
    page = known.wheels_page.format(**fields)
    if known.wheel_hint:
        return f"look for a wheel with {known.wheel_hint.format(**fields)} in its name, at {page}"
    return f"look for its wheel at {page}"
