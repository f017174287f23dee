"""Findings about the pins of a Stack, as opposed to their libraries."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.catalog.lookup import Entry, Gap
from abicheck_ops.environments.distributions import required_name
from abicheck_ops.environments.stack import Pin
from abicheck_ops.findings.coverage import NOT_JUDGED, SKIPPED, Remark
from abicheck_ops.findings.finding import Context, Excuse, Finding, Need, Remedy, Rule, Wording
from abicheck_ops.findings.variants import is_judged_by_claim
from abicheck_ops.frameworks.build import Build
from abicheck_ops.packages.requirements import Declared, applicable
from abicheck_ops.phrases import series, span
from abicheck_ops.versions import Channel, Release, overlap

REQUIREMENT_CONFLICT = Rule(
    "requirement-conflict",
    "The pins contradict a package's own requirement on its framework",
    "A warning, for a file that an installer resolves, such as a requirements file. The "
    "libraries may load, but the installer refuses the two pins together. A package that "
    "cannot load there has that error instead.",
    "Pin the framework that the package requires, or a release of the package that accepts "
    "this one.",
)

PICKED = Rule(
    "picked",
    "A range was judged as the release that an installer would pick",
    "A note, which names each pick. An error that rests on a pick is only a warning if the file "
    "has a pin whose metadata abicheck does not know, since that may hold the pick back.",
    "Nothing. To be sure of the versions, pin them, or check the lock file.",
)

_REASONS = {
    Gap.UNNAMED: "The file does not say which distribution it is, or what that requires.",
    Gap.URL: "It comes from a URL or a path, and its name does not say what it was built for.",
    Gap.SOURCE_ONLY: "PyPI has it only as source, so what it needs depends on how it is built.",
    Gap.BUILT_FROM_SOURCE: "It will be built from source, so the catalog cannot speak for it.",
    Gap.UNREAD: "It is an op package, and the catalog does not hold its wheels.",
    Gap.NOT_ON_PYPI: "It is an op package that is published outside PyPI.",
    Gap.UNKNOWN_PACKAGE: "It has native code and requires a framework, so it may have ops.",
    Gap.SEVERAL_VERSIONS: "The file locks several versions, and does not say which for {target}.",
    Gap.RANGE: "It allows several versions, and abicheck cannot tell which one will be installed.",
    Gap.OTHER_BUILD: "It is not PyPI's build, and may have been compiled for any framework.",
    Gap.OTHER_DISTRIBUTION: "Of {title}, the catalog holds only {catalogued}.",
    Gap.NEWER: "It is newer than the catalog, which ends at {releases}, of {date}.",
    Gap.OTHER_PROCESSOR: "It has no wheel for {target.architecture}.",
    Gap.EARLIER_PATCH: "The catalog holds only the last patch of each minor version: {releases}.",
    Gap.ABSENT: "The catalog has no Linux wheel of that version.{nearest}",
    Gap.NOT_FETCHED: "It could not be fetched: {failure}.",
    Gap.OTHER_PYTHON: "It has wheels for Python {pythons}, so the nearest of those was judged.",
    Gap.NOT_ON_INDEX: "That release is known only for {labels}, so the install may fail.",
}


class UnjudgedPin(Finding):
    """The catalog cannot speak for a pin."""

    rules = (NOT_JUDGED,)

    def __init__(self, entry: Entry, context: Context) -> None:
        pin, file = entry.pin, context.stack.pins_file
        release = entry.release or Release(pin.name, str(pin.versions))
        # conda's own solver has matched the packages of a lock with each other.
        is_solved = pin.channel is Channel.CONDA and file is not None and file.is_locked
        is_remark = entry.gap is Gap.UNNAMED or (is_solved and entry.gap is Gap.OTHER_BUILD)
        super().__init__("note" if is_remark else "warning", release if pin.name else None)
        self.leaves_gap = not is_remark
        self._entry = entry
        self._target = context.stack.target
        self._failure = context.catalog.failure_of(pin)
        self._variants = context.catalog.variants_for(pin.name)

    @classmethod
    def in_stack(cls, context: Context, found: Sequence[Finding]) -> Iterator[Finding]:
        failing = {finding.package_name for finding in found if finding.is_fatal}
        for entry in (*context.lookup.unnamed, *context.lookup.entries.values()):
            is_settled = is_judged_by_claim(entry, context) and entry.gap is not Gap.NOT_FETCHED
            if entry.gap not in _REASONS or is_settled:
                continue
            is_replaced = entry.framework and context.named.replace(entry.framework)
            if not is_replaced and (entry.published or entry.pin.name not in failing):
                yield cls(entry, context)

    def wording(self) -> Wording:
        entry = self._entry
        pin, framework, gap, nearby = entry.pin, entry.framework, entry.gap, entry.nearby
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
            failure=self._failure,
            labels=nearby and series(self._variants.labels_of(nearby[0]), 9),
        )
        if entry.claim and entry.claim.minors and gap is not Gap.NOT_FETCHED:
            reason = (
                "It says which PyTorch it is for, but no PyTorch was judged to compare it with."
            )
        outcome = "was not judged"
        if gap is Gap.OTHER_PYTHON:
            outcome = f"has no wheel for {self._target}"
        elif gap is Gap.NOT_ON_INDEX and entry.release:
            outcome = f"may have no build for {entry.release.variant.device}"
        return Wording(f"{_as_asked(pin)} {outcome}", consequence=reason)

    @property
    def _may_be_fetched(self) -> bool:
        pin, gap = self._entry.pin, self._entry.gap
        if pin.url:
            return pin.wheel_name is not None
        if gap is Gap.SOURCE_ONLY:
            return bool(pin.indexes)
        never = (Gap.BUILT_FROM_SOURCE, Gap.SEVERAL_VERSIONS, Gap.OTHER_DISTRIBUTION)
        return pin.channel is not Channel.CONDA and gap not in never

    def remedies(self, catalog: Catalog) -> list[Remedy]:
        gap = self._entry.gap
        if gap in (Gap.OTHER_PYTHON, Gap.OTHER_PROCESSOR):
            return [Remedy("pin another release, or give the true --python-version and --arch")]
        if gap is Gap.NOT_ON_INDEX:
            return [Remedy("pin another release, or take it from the index for another device")]
        texts = []
        if catalog.remote is None and self._may_be_fetched:
            texts = ["add --fetch, which reads its wheel from the index"]
        elif gap is Gap.RANGE:
            texts = ["pin one version with ==, or check the lock file that is made from this"]
        elif gap is Gap.NEWER:
            texts = ["upgrade abicheck, which has the catalog in it"]
        texts.append("check its wheel, or the environment once it is installed")
        return list(map(Remedy, texts))


def _as_asked(pin: Pin) -> str:
    if pin.pick and pin.pick.brought_by:
        return f"{pin} (for {pin.pick.brought_by})"
    return f"{pin} ({pin.place})"


class CompiledOnUse(Remark):
    rules = (SKIPPED,)

    @classmethod
    def in_stack(cls, context: Context, found: Sequence[Finding]) -> Iterator[Finding]:
        for entry in context.lookup.entries.values():
            if entry.gap is Gap.COMPILED_ON_USE and not is_judged_by_claim(entry, context):
                headline = f"{_as_asked(entry.pin)} has no ops to check until it compiles them"
                yield cls("note", Wording(headline), entry.release)


class Omitted(Remark):
    rules = (NOT_JUDGED,)

    @classmethod
    def in_stack(cls, context: Context, found: Sequence[Finding]) -> Iterator[Finding]:
        file = context.stack.pins_file
        for omission in file.omissions if file else ():
            yield cls("note", Wording(f"{omission.place}: {omission.text}"))


class Picked(Remark):
    rules = (PICKED,)

    @classmethod
    def in_stack(cls, context: Context, found: Sequence[Finding]) -> Iterator[Finding]:
        picks = []
        for pin in context.stack.pins:
            entry = context.lookup.entries.get(pin.name)
            is_replaced = entry and entry.framework and context.named.replace(entry.framework)
            release = entry.release if entry else pin.release
            is_choice = pin.pick is not None and not pin.pick.is_exact
            if is_choice and release and not is_replaced and (entry or _is_blamed(pin, found)):
                picks.append(str(release))
        for pin in context.stack.pins:
            if pin.pick and pin.pick.replaces and pin.name in context.lookup.entries:
                old = pin.pick.replaces
                why = f", for {pin.pick.brought_by}" if pin.pick.brought_by else ""
                yield cls(
                    "note",
                    Wording(f"{pin.place} replaces {old} ({old.place}) with {pin.release}{why}"),
                )
        if picks:
            yield cls("note", Wording(f"an installer would pick {series(picks, 9)}"))


def _is_blamed(pin: Pin, findings: Sequence[Finding]) -> bool:
    """Whether a finding asks for other versions of what the pin names, as one does of NumPy."""
    return any(pin.name in map(required_name, finding.requirements) for finding in findings)


def doubt_about(finding: Finding, build: Build | None, context: Context) -> Excuse | None:
    """Returns why an error may never come about, if it rests on a pick or on a stand-in."""
    if not finding.is_fatal or build is None:
        return None
    if build.stand_in and finding.rests_on_device_code and not finding.libraries:
        label = build.variant.label
        return Excuse(unless=f"its device code differs from that of PyPI's {label} builds")
    names = {finding.package_name, build.name, *map(required_name, finding.requirements)}
    for pin in context.stack.pins if finding.need else ():
        if pin.name in names and pin.pick and pin.pick.doubt:
            return Excuse(unless=pin.pick.doubt)
    return None


class RequirementConflict(Finding):
    rules = (REQUIREMENT_CONFLICT,)
    need = Need.OTHER_RELEASE

    def __init__(self, package: Entry, required: Declared, framework: Pin) -> None:
        super().__init__("warning", package.release)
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
            is_own_build = entry.gap in (Gap.URL, Gap.OTHER_BUILD, Gap.BUILT_FROM_SOURCE)
            has_pypis_metadata = entry.pin.channel is not Channel.CONDA and not is_own_build
            is_heeded = has_pypis_metadata and entry.pin.command.resolves
            if is_heeded and not entry.framework and entry.pin.name not in broken:
                for required, pin in _conflicts(entry, context):
                    yield cls(entry, required, pin)

    def wording(self) -> Wording:
        pin, required = self._framework, self._required
        consequence = "The installer will refuse the file."
        other = f"{pin.place} has {pin}"
        if pin.pick and pin.pick.brought_by:
            other = f"{pin.pick.brought_by} requires {pin}"
        if pin.name != required.name:
            consequence = f"The installer will put {required.name} over the files of {pin.name}."
        return Wording(
            f"{self.release} ({self._place}) requires {required}, and {other}",
            consequence=consequence,
        )


def _conflicts(package: Entry, context: Context) -> Iterator[tuple[Declared, Pin]]:
    """Yields each requirement on a framework that no pinned distribution of it can meet."""
    command, requires = package.pin.command, package.listed.requires if package.listed else ()
    for name, versions in applicable(requires, context.stack.target).items():
        framework = context.catalog.framework_named(name)
        if framework is None or context.named.replace(framework) or name in command.overridden:
            continue
        pins = []
        for entry in context.lookup.entries.values():
            # A later run of the installer replaces what an earlier one required.
            if entry.framework is framework and entry.pin.command.number == command.number:
                pins.append(entry.pin)
        if pins and not any(overlap(versions, pin.versions) for pin in pins):
            yield Declared(name, versions), pins[0]
