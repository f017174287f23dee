"""The builds of a framework, and of its op packages, that are not PyPI's.

PyTorch has an index for each device, such as `cpu` or `cu126`. That *label* is also the local
version of the wheels there. The catalog holds only PyPI's wheels, so all that it knows of the
others is in data/variants.json: which exist, and how they differ.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import unquote

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from abicheck_ops.catalog.published import Published
from abicheck_ops.environments.stack import PYPI, Pin
from abicheck_ops.frameworks.framework import Framework
from abicheck_ops.versions import (
    DEVICE_LABEL,
    Channel,
    Release,
    Variant,
    allows,
    minor_numbers,
    parse_version,
    variant_in,
)

_ONE_DEVICE = re.compile(rf"/({DEVICE_LABEL}|cpu-cxx11-abi)(/|$)")
_EVERY_DEVICE = re.compile(r"/(whl|pytorch-wheels)/?$|/torch_stable\.html$|/whl/torch\w*/?$")
_UNRELEASED = re.compile(r"/(nightly|test)(/|$)|torch_nightly")
_CONDA_CUDA = re.compile(r"cu(?:da)?_?(\d\d)\.?(\d)")


class _Package(NamedTuple):
    """A distribution that the framework's index has a build of for each device."""

    is_labelled: bool = False  # whether its version there surely ends in the label
    needs_gpu: bool = False  # whether it is missing from the index for the CPU
    # The releases whose import raises unless its CUDA and the framework's agree that far.
    compares_cuda_minor: str | None = None
    compares_cuda_major: str | None = None


class Variants:
    """Those of one framework. `published` gives PyPI's releases of a name, for one processor."""

    def __init__(
        self,
        framework: Framework,
        table: Mapping[str, Any],
        published: Callable[[str, str], Sequence[Published]],
    ) -> None:
        self.framework = framework
        self._table = table
        self._published = published
        self._packages = {}
        for name, facts in table.get("packages", {}).items():
            self._packages[name] = _Package(**facts)

    # Which builds there are

    def has(self, name: str) -> bool:
        """Whether the framework's index has builds of this distribution."""
        return name in self._packages

    def is_labelled(self, name: str) -> bool:
        return self.has(name) and self._packages[name].is_labelled

    def index_for(self, label: str) -> str:
        return str(self._table["index"].format(label=label))

    def index_of(self, release: Release) -> str:
        """Returns the index that has a build which `release_of` names, or "" for any other."""
        label = release.variant.label
        is_there = release.channel is Channel.OTHER_INDEX and self.has(release.name)
        return self.index_for(label) if is_there and label else ""

    def labels_of(self, published: Published) -> list[str]:
        """Returns the devices that the index has this release for."""
        home = self._home(published)
        if home is None or not self.has(published.name):
            return []
        labels = self.labels_for(home.release.minor or "", published.architecture)
        if self._packages[published.name].needs_gpu:
            return [label for label in labels if label not in ("cpu", "xpu")]
        return labels

    def labels_for(self, minor: str, architecture: str) -> list[str]:
        """Returns the devices that the index has a minor release of the framework for."""
        labels: list[str] = self._table.get("labels", {}).get(minor, [])
        if architecture == "x86_64" or not labels:
            return labels
        has_cuda = minor_numbers(minor) >= minor_numbers(self._table["first_cuda_for_aarch64"])
        cuda = [label for label in labels if label.startswith("cu") and label >= "cu126"]
        return ["cpu", *cuda] if has_cuda else ["cpu"]

    def label_on_pypi(self, published: Published) -> str:
        """Returns the device that PyPI's build is for, or "" if it has no such label."""
        home = self._home(published)
        is_from_pypi = published.source is not None and not (
            published.source or published.release.label
        )
        if home is None or not (self._table and is_from_pypi):
            return ""
        cuda = published.kernels.get("cuda")
        if cuda is None:
            return "cpu" if published.is_read else ""
        return home.label if home.kernels.get("cuda") == cuda else ""

    def likely_variant(self, published: Published) -> Variant:
        """For a GPU package's release on PyPI that was not read: that of PyPI's framework."""
        home = self._home(published)
        if home is None or not home.label:
            return Variant()
        abi = self.string_abi(home.version, home.label, published.architecture)
        return Variant(accelerator="cuda", toolkit=variant_in(home.label).cuda_major, cxx11_abi=abi)

    def _home(self, published: Published) -> Published | None:
        """Returns the release of the framework that an op package's was built with."""
        if published.name in self.framework.catalogued:
            return published
        releases = self._published(self.framework.module, published.architecture)
        minor = published.built_with.get(self.framework.key)
        if minor:
            return next((release for release in releases if release.release.minor == minor), None)
        earlier = [release for release in releases if release.date <= published.date]
        return earlier[-1] if earlier else None

    def release_of(self, published: Published, label: str) -> Release:
        """Returns the build of a release that is on the index for one device."""
        # Most wheels for Arm have no label, so a pin that had one would match nothing.
        if self.is_labelled(published.name) and published.architecture == "x86_64":
            return Release(published.name, f"{published.version}+{label}")
        return Release(published.name, published.version, Channel.OTHER_INDEX, label)

    # How they differ

    def stand_in_for(self, release: Release, published: Published) -> Variant | None:
        """Returns the Variant of a build, or None if it is PyPI's, whatever its name."""
        variant = release.variant
        is_plain = release.label in ("", variant.label) and variant.cxx11_abi is None
        if release.channel is Channel.PYPI or (
            published.is_stored and release == published.release
        ):
            return None
        if release.channel is not Channel.CONDA and variant.label and is_plain:
            if variant.label == self.label_on_pypi(published):
                return None
            if home := self._home(published):
                abi = self.string_abi(home.version, variant.label, published.architecture)
                return variant._replace(cxx11_abi=abi)
        return variant

    def string_abi(self, version: str, label: str, architecture: str) -> bool | None:
        """Whether the index's build of the framework has the new string ABI, if that is known."""
        table = self._table.get("new_string_abi")
        minor = ".".join(map(str, minor_numbers(version)))
        if table is None or architecture not in table["first"]:
            return None
        if minor_numbers(version) >= minor_numbers(table["first"][architecture]):
            return True
        if minor in table["earlier"] and (not label or label in table["unknown"].get(minor, ())):
            return None
        return label in table["earlier"].get(minor, ())

    def string_abi_in_conda(self, channel: str) -> bool | None:
        cxx11_abi: bool | None = (
            self._table.get("conda_channels", {}).get(channel, {}).get("cxx11_abi")
        )
        return cxx11_abi

    def refuses_cuda(self, release: Release, built_with: str, present: str) -> bool:
        """Whether a package's import raises, as it was built with one CUDA and finds another."""
        package = self._packages.get(release.name, _Package())
        rules = ((package.compares_cuda_minor, 2), (package.compares_cuda_major, 1))
        for versions, parts in rules:
            if versions is not None and allows(SpecifierSet(versions), release.public):
                pairs = zip(built_with.split(".")[:parts], present.split("."))
                return any(mine != theirs for mine, theirs in pairs)
        return False

    # Which build a pin gets

    def build_for(self, pin: Pin, published: Published) -> Release | None:
        """Returns the build of a release that an installer takes for a pin.

        Returns None if the pin's indexes are not known to have the release.
        """
        if pin.channel is Channel.CONDA:
            is_offered = pin.release or not self._has_ended(next(iter(pin.indexes), ""), published)
            return self._from_conda(pin, published) if is_offered else None
        exact = pin.release
        if exact and (exact.label or pin.channel is not Channel.PYPI):
            return exact
        if not self.has(pin.name):
            return published.release
        offers = self._offers(pin, published)
        if any(bound.operator == "===" for bound in pin.versions):  # It matches no local version.
            offers = [offer for offer in offers if not offer.label]
        # A local version sorts after none, so the other index wins a tie with PyPI.
        return max(offers, key=_precedence, default=None)

    def presumed_build(self, pin: Pin, published: Published) -> Release:
        """Returns the build that a pin would get, if its index did have the release."""
        label = pin.command.torch_backend or next(filter(None, map(self.label_at, pin.indexes)), "")
        return self.release_of(published, label) if label else published.release

    def is_missing(self, release: Release, published: Published) -> bool:
        """Whether its label names a device that the index is not known to have it for."""
        labels, label = self.labels_of(published), release.variant.label
        return bool(labels and label) and release.label == label and label not in labels

    def follows_pypi(self, pin: Pin, release: Release, published: Published) -> bool:
        """Whether a build of an op package is for the same framework release as PyPI's build."""
        if published.is_stored and release == published.release:
            return True
        if release.channel is Channel.CONDA:
            channel = self._conda_channel(pin, published)
            return bool(channel) and not self._table["conda_channels"][channel].get("rebuilds")
        return release.label in ("", release.variant.label)

    def _offers(self, pin: Pin, published: Published) -> list[Release]:
        """Returns the builds of a release that the installer chooses among."""
        indexes = list(pin.indexes or [PYPI])
        if backend := pin.command.torch_backend:
            # `auto` goes by the machine's driver, and PyPI's build is as likely as any.
            indexes = [PYPI] if backend == "auto" else [self.index_for(backend)]
        if pin.command.first_index_wins:
            # Any index of the framework's has this name. Of the others, only PyPI surely does.
            own = [index for index in indexes if index == PYPI or self.is_own_index(index)]
            indexes = own[:1] or indexes
        offers = []
        for index in indexes:
            # As a page of links, the index itself shows only a folder for each name.
            if index in pin.command.links and index.rstrip("/") == self.index_for(
                self.label_at(index)
            ):
                continue
            if self.is_own_index(index):
                labels = self._labels_at(index, published)
                offers += [self.release_of(published, label) for label in labels]
            elif not self._is_other_projects(index):
                offers.append(published.release)  # PyPI, or a mirror of it
        return offers

    def is_own_index(self, url: str) -> bool:
        """Whether it is one of the framework's indexes, or is named like a mirror of one."""
        if not self._table or self._is_other_projects(url):
            return False
        return bool(_ONE_DEVICE.search(url) or _EVERY_DEVICE.search(url))

    def has_unreleased_builds(self, url: str) -> bool:
        return self.is_own_index(url) and bool(_UNRELEASED.search(url))

    def label_at(self, url: str) -> str:
        """Returns the one device that an index of the framework's is for."""
        match = _ONE_DEVICE.search(unquote(url)) if self.is_own_index(url) else None
        return match[1].replace("-", ".") if match else ""

    def _labels_at(self, url: str, published: Published) -> list[str]:
        labels = self.labels_of(published)
        if label := self.label_at(url):
            return [label] if variant_in(label).label in labels else []
        if not self.is_labelled(published.name):
            return []  # It is on a page for every device only if its versions tell them apart.
        home = self._home(published)
        if home and url.endswith(".html"):
            last = minor_numbers(self._table["last_in_flat_list"])
            return labels if minor_numbers(home.version) <= last else []
        return labels

    def _is_other_projects(self, url: str) -> bool:
        return any(page in url for page in self._table.get("other_projects_pages", ()))

    def _from_conda(self, pin: Pin, published: Published) -> Release:
        """Its build string gives the device, and its channel the string ABI."""
        parts = []
        if cuda := _CONDA_CUDA.search(pin.build):
            parts.append(f"cu{cuda[1]}{cuda[2]}")
        elif device := re.search("cpu|cuda", pin.build):
            parts.append(device[0])
        if channel := self._conda_channel(pin, published):
            parts.append(f"cxx11abi{self._table['conda_channels'][channel]['cxx11_abi']}".lower())
        return Release(published.name, published.version, Channel.CONDA, ".".join(parts))

    def _conda_channel(self, pin: Pin, published: Published) -> str:
        """Returns the channel that conda takes a release from, or "" if that is not known."""
        for channel in pin.indexes:
            is_known = channel in self._table.get("conda_channels", {})
            if is_known and not self._has_ended(channel, published):
                return channel
            if channel == "defaults":  # It has the framework too, and how it is built has varied.
                break
        return ""

    def _has_ended(self, channel: str, published: Published) -> bool:
        """Whether a conda channel stopped publishing before this release."""
        last = self._table.get("conda_channels", {}).get(channel, {}).get("last")
        home = self._home(published)
        return bool(last and home and minor_numbers(home.version) > minor_numbers(last))


def _precedence(release: Release) -> Version:
    label = release.label or release.build
    return parse_version(f"{release.public}+{label}" if label else release.public)
