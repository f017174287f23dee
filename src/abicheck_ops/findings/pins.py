"""Findings about the pins of a Stack, as opposed to their libraries."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.catalog.lookup import Entry, Gap
from abicheck_ops.catalog.published import Published
from abicheck_ops.environments.stack import Pin, Target
from abicheck_ops.findings.coverage import NOT_JUDGED
from abicheck_ops.findings.finding import Context, Finding, Need, Remedy, Rule, Wording
from abicheck_ops.packages.requirements import Declared, applicable
from abicheck_ops.phrases import series, span
from abicheck_ops.versions import Release, overlap

REQUIREMENT_CONFLICT = Rule(
    "requirement-conflict",
    "The pins contradict a package's own requirement on its framework",
    "A warning, for a file that an installer resolves, such as a requirements file. The "
    "libraries may load, but the installer refuses the two pins together. A package that "
    "cannot load there has that error instead.",
    "Pin the framework that the package requires, or a release of the package that accepts "
    "this one.",
)

_REASONS = {
    Gap.UNNAMED: "The file does not say which distribution it is, or what that requires.",
    Gap.URL: "It comes from a URL or a path, and the catalog holds only PyPI's wheels.",
    Gap.SOURCE_ONLY: (
        "It is published only as source, so what it needs depends on how it is built."
    ),
    Gap.BUILT_FROM_SOURCE: "It will be built from source, so the catalog cannot speak for it.",
    Gap.SEVERAL_VERSIONS: "The file locks several versions, and does not say which for {target}.",
    Gap.RANGE: "It allows several versions, and an installer may choose any of them.",
    Gap.OTHER_BUILD: "It is another build than PyPI's, which is the one that the catalog holds.",
    Gap.OTHER_INDEX: (
        "The file names an index with other builds of it, and the catalog holds only PyPI's."
    ),
    Gap.OTHER_DISTRIBUTION: "Of {title}, the catalog holds only {catalogued}.",
    Gap.NEWER: "It is newer than the catalog, which ends at {releases}, of {date}.",
    Gap.OTHER_PROCESSOR: "It has no wheel for {target.architecture}.",
    Gap.EARLIER_PATCH: "The catalog holds only the last patch of each minor version: {releases}.",
    Gap.ABSENT: "The catalog has no Linux wheel of that version.{nearest}",
    Gap.OTHER_PYTHON: "It has wheels for Python {pythons}, so the nearest of those was judged.",
}


class UnjudgedPin(Finding):
    """The catalog cannot speak for a pin."""

    rules = (NOT_JUDGED,)

    def __init__(self, entry: Entry, target: Target) -> None:
        pin = entry.pin
        release = pin.release or Release(pin.name, str(pin.versions))
        is_unnamed = entry.gap is Gap.UNNAMED
        super().__init__("note" if is_unnamed else "warning", None if is_unnamed else release)
        self.leaves_gap = not is_unnamed
        self._entry = entry
        self._target = target

    @classmethod
    def in_stack(cls, context: Context, found: Sequence[Finding]) -> Iterator[Finding]:
        for entry in (*context.lookup.unnamed, *context.lookup.entries.values()):
            is_replaced = entry.framework and context.named.replace(entry.framework)
            if entry.gap and not is_replaced:
                yield cls(entry, context.stack.target)

    def wording(self) -> Wording:
        pin, framework, _, gap, nearby = self._entry
        assert gap is not None
        versions = series(release.version for release in nearby)
        reason = _REASONS[gap].format(
            target=self._target,
            title=framework and framework.title,
            catalogued=framework and series(framework.catalogued),
            releases=versions,
            nearest=versions and f" The nearest {'are' if nearby[1:] else 'is'} {versions}.",
            date=nearby and nearby[0].date,
            pythons=nearby and span(nearby[0].pythons),
        )
        outcome = (
            f"has no wheel for {self._target}" if gap is Gap.OTHER_PYTHON else "was not judged"
        )
        return Wording(f"{pin} ({pin.place}) {outcome}", consequence=reason)

    def remedies(self, catalog: Catalog) -> list[Remedy]:
        gap = self._entry.gap
        if gap in (Gap.OTHER_PYTHON, Gap.OTHER_PROCESSOR):
            return [Remedy("pin another release, or give the true --python-version and --arch")]
        texts = []
        if gap is Gap.RANGE:
            texts = ["pin one version with ==, or check the lock file that is made from this"]
        elif gap is Gap.NEWER:
            texts = ["upgrade abicheck, which has the catalog in it"]
        texts.append("check its wheel, or the environment once it is installed")
        return list(map(Remedy, texts))


class RequirementConflict(Finding):
    rules = (REQUIREMENT_CONFLICT,)
    need = Need.OTHER_RELEASE

    def __init__(self, package: Entry, required: Declared, framework: Pin) -> None:
        assert package.published is not None
        super().__init__("warning", package.published.release)
        self._place = package.pin.place
        self._required = required
        self._framework = framework

    @classmethod
    def in_stack(cls, context: Context, found: Sequence[Finding]) -> Iterator[Finding]:
        file = context.stack.pins_file
        if file is None or file.is_locked or file.only_constrains:
            return
        broken = {finding.package_name for finding in found if finding.is_fatal and finding.need}
        for entry in context.lookup.entries.values():
            if entry.published and not entry.framework and entry.pin.name not in broken:
                for required, pin in _conflicts(entry.published, context):
                    yield cls(entry, required, pin)

    def wording(self) -> Wording:
        pin, required = self._framework, self._required
        consequence = "The installer will refuse the file."
        if pin.name != required.name:
            consequence = f"The installer will put {required.name} over the files of {pin.name}."
        return Wording(
            f"{self.release} ({self._place}) requires {required}, and {pin.place} has {pin}",
            consequence=consequence,
        )


def _conflicts(package: Published, context: Context) -> Iterator[tuple[Declared, Pin]]:
    """Yields each requirement on a framework that no pinned distribution of it can meet."""
    for name, versions in applicable(package.requires, context.stack.target).items():
        framework = context.catalog.framework_named(name)
        if framework is None or context.named.replace(framework):
            continue
        entries = context.lookup.entries.values()
        pins = [entry.pin for entry in entries if entry.framework is framework]
        if pins and not any(overlap(versions, pin.versions) for pin in pins):
            yield Declared(name, versions), pins[0]
