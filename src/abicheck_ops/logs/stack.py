"""Turns what a log shows of its environment into a Stack, as far as that goes."""

from __future__ import annotations

from abicheck_ops.catalog.catalog import ARCHITECTURES, Catalog
from abicheck_ops.catalog.published import Published
from abicheck_ops.environments.environment import Environment
from abicheck_ops.environments.stack import Libraries, Pin, Stack, Target
from abicheck_ops.logs.shown import Shown
from abicheck_ops.versions import Channel, Release


def stack_of(shown: Shown, catalog: Catalog, nowhere: Environment) -> Stack:
    """`nowhere` is an empty environment, since a log comes with no files."""
    architecture = shown.facts.get("architecture", ARCHITECTURES[0])
    target = Target(architecture, (shown.python,) if shown.python else ())
    pins = {}
    for release in shown.versions.values():
        framework = catalog.framework_named(release.name)
        if not catalog.known_package(release.name).links_framework:
            continue  # The installer moves one such as triton with the framework.
        # Of two distributions of one framework, the one that the log names last is there.
        pins[framework or release.name] = Pin.of(as_catalogued(release, shown, catalog))
    return Stack("the log", target, [Libraries(nowhere)], list(pins.values()))


def matching_releases(release: Release, shown: Shown, catalog: Catalog) -> list[Published]:
    """Returns PyPI's builds of a release, oldest first. A version of two parts is any patch."""
    architecture = shown.facts.get("architecture", ARCHITECTURES[0])
    name = release.name
    framework = catalog.framework_named(name)
    if framework and not catalog.published_for(name, architecture):
        name = framework.catalogued[0]
    matching = []
    for published in catalog.published_for(name, architecture):
        if published.version == release.public:
            return [published]
        if published.release.minor == release.public:
            matching.append(published)
    return matching


def as_catalogued(release: Release, shown: Shown, catalog: Catalog) -> Release:
    """Returns a release under the name and version that the catalog has for it, if it has any."""
    matching = matching_releases(release, shown, catalog)
    framework = catalog.framework_named(release.name)
    channel = release.channel
    if framework and channel is not Channel.CONDA:
        # PyPI's torch calls itself `2.7.0+cu126`. On Windows, PyPI's has no CUDA.
        labels = {"", *(() if "windows" in shown.facts else (found.label for found in matching))}
        is_plain = release.name.removesuffix("-gpu") in framework.catalogued
        channel = Channel.PYPI if is_plain and release.label in labels else Channel.OTHER_INDEX
    elif channel is Channel.OTHER_INDEX and _has_frameworks_label(release, shown, catalog):
        channel = Channel.PYPI
    name, version = release.name, release.public
    if matching:
        name, version = matching[-1].name, matching[-1].version
    # The label says which build it is, but the catalog knows only those for Linux.
    if release.label and channel is Channel.OTHER_INDEX and "windows" not in shown.facts:
        version += f"+{release.label}"
    return Release(name, version, channel)


def _has_frameworks_label(release: Release, shown: Shown, catalog: Catalog) -> bool:
    """Whether an op package has the label of PyPI's framework, as PyPI's torchvision does."""
    for framework in catalog.frameworks:
        host = shown.release_of(framework)
        if host and host.label == release.label:
            return as_catalogued(host, shown, catalog).channel is Channel.PYPI
    return False
