"""Builds that are not PyPI's, judged by what their names say: the device and the string ABI.

Their files are not at hand, so only what must hold for the real builds is an error.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.catalog.lookup import Entry
from abicheck_ops.catalog.wheel_names import WheelClaim
from abicheck_ops.environments.stack import Target
from abicheck_ops.environments.wheels import tags_of
from abicheck_ops.findings.crashes import OTHER_RELEASE
from abicheck_ops.findings.extensions import WRONG_PYTHON
from abicheck_ops.findings.files import WRONG_PLATFORM
from abicheck_ops.findings.finding import Context, Finding, Need, Remedy, Rule, Wording
from abicheck_ops.findings.loads import OfLoads
from abicheck_ops.findings.symbols import CXX11_ABI, HOST_VARIANT, STRING_ABIS
from abicheck_ops.frameworks.build import Build, Imported
from abicheck_ops.phrases import sentence, series, span
from abicheck_ops.result import Severity
from abicheck_ops.trials.stand_ins import package_variant
from abicheck_ops.trials.trial import Trial
from abicheck_ops.versions import Channel, Release, Variant

STAND_IN = Rule(
    "stand-in",
    "A build was judged without its own files",
    "A note. The catalog holds only PyPI's builds. For another build of a release, such as "
    "`+cpu` or conda's, PyPI's stands in, and the two devices and string ABIs are compared. A "
    "wheel that is named for one framework build is judged by that name.",
    "Nothing. For a check of the real files, check the environment once it is installed.",
)


class _Mismatch(NamedTuple):
    rule: Rule
    text: str
    severity: Severity = "error"


def _strings_differ(wanted: Variant, build: Build) -> _Mismatch | None:
    if wanted.has_strings(build.cxx11_abi):
        return None
    built, present = ("new", "old") if wanted.cxx11_abi else ("old", "new")
    text = f"It is built with {STRING_ABIS[built]}, and {build} with the {present} one."
    return _Mismatch(CXX11_ABI, text)


def _devices_differ(wanted: Variant, build: Build) -> _Mismatch | None:
    present = build.variant
    if wanted.runs_on(present):
        return None
    return _Mismatch(HOST_VARIANT, f"It is for {wanted.device}, and {build} for {present.device}.")


class OtherVariant(OfLoads):
    """PyPI's libraries load into each other, but the builds that they stand in for will not."""

    rules = (HOST_VARIANT, CXX11_ABI)
    need = Need.OTHER_RELEASE

    def __init__(self, trial: Trial, mismatch: _Mismatch, consequence: str) -> None:
        super().__init__(
            trial, [load for load in trial.loads if load.library.op_of], mismatch.severity
        )
        self._mismatch = mismatch
        self._consequence = consequence

    @classmethod
    def in_trial(
        cls, trial: Trial, context: Context, found: Sequence[Finding]
    ) -> Iterator[Finding]:
        if not (trial.rests_on_stand_in and trial.has_ops):
            return
        if any(finding.is_fatal and finding.need is Need.OTHER_RELEASE for finding in found):
            return
        wanted, build = package_variant(trial), trial.build
        mismatch = _strings_differ(wanted, build)
        if mismatch and any(
            load.library.links_framework and load.imports_cxx for load in trial.loads
        ):
            yield cls(trial, mismatch, "Its ops cannot load.")
        elif _refuses_cuda(trial, wanted, context.catalog):
            text = f"It is for {wanted.device}, and {build} for {build.variant.device}."
            loss = f"`import {trial.package.top}` compares the two, and raises RuntimeError."
            yield cls(trial, _Mismatch(HOST_VARIANT, text), loss)
        elif trial.package.stand_in and not any(finding.counts for finding in found):
            # PyPI's build has no such GPU code, and so does not show what the real one needs.
            mismatch = _devices_differ(wanted, build)
            if mismatch and not any(load.really_fails for load in trial.loads):
                yield cls(trial, mismatch._replace(severity="warning"), "Its ops may not load.")

    @property
    def cause(self) -> Rule:
        return self._mismatch.rule

    def wording(self) -> Wording:
        text = self._mismatch.text
        headline = f"{self.trial.package} is for another build than {self.trial.build}"
        return Wording(headline, explanation=[text], consequence=self._consequence, cause=text)

    def remedies(self, catalog: Catalog) -> list[Remedy]:
        return [Remedy(f"take it from the same index or channel as {self.trial.framework.title}")]

    def outlook(self, catalog: Catalog) -> list[str]:
        return []


def _refuses_cuda(trial: Trial, wanted: Variant, catalog: Catalog) -> bool:
    release, present = trial.package.release, trial.build.variant
    if release is None or not (wanted.cuda_major and present.cuda_major):
        return False
    if wanted.channel is Channel.CONDA:  # conda pairs them by its own metadata.
        return False
    return catalog.variants(trial.framework).refuses_cuda(release, wanted.toolkit, present.toolkit)


class _OfClaim(Finding):
    """A finding about a pin whose files cannot be tried."""

    def __init__(self, entry: Entry, severity: Severity) -> None:
        super().__init__(severity, entry.release or Release(entry.pin.name, ""))
        self._entry = entry

    @property
    def _subject(self) -> str:
        release, place = str(self.release).strip(), self._entry.pin.place
        return f"{release} ({place})" if place.path else release


class NamedForAnotherBuild(_OfClaim):
    rules = (OTHER_RELEASE, CXX11_ABI, HOST_VARIANT)
    need = Need.OTHER_RELEASE

    def __init__(self, entry: Entry, build: Build, mismatches: Sequence[_Mismatch]) -> None:
        super().__init__(entry, "error")
        self._build = build
        self._mismatches = mismatches

    @classmethod
    def in_build(
        cls, build: Build, imported: Imported, context: Context, found: Sequence[Finding]
    ) -> Iterator[Finding]:
        for entry in context.lookup.entries.values():
            if entry.claim and (mismatches := _claim_mismatches(entry.claim, build)):
                yield cls(entry, build, mismatches)

    @property
    def cause(self) -> Rule:
        return self._mismatches[0].rule

    def wording(self) -> Wording:
        claim = self._entry.claim
        assert claim is not None
        sentences = [mismatch.text for mismatch in self._mismatches]
        return Wording(
            f"{self._subject} is not built for {self._build}",
            explanation=sentences,
            notes=[f"that is what {claim.evidence} says; its files were not read"],
            consequence="Its ops will fail to load, or crash.",
            cause=sentences[0],
        )


def _claim_mismatches(claim: WheelClaim, build: Build) -> list[_Mismatch]:
    """Returns the ways in which a build is not the one that a wheel is said to be for."""
    if claim.framework != build.framework.key:
        return []
    found = [_strings_differ(claim.variant, build), _devices_differ(claim.variant, build)]
    if not claim.admits(build.version):
        minors = series(claim.minors, last="or") + (" or later" if claim.or_later else "")
        found.insert(0, _Mismatch(OTHER_RELEASE, f"It is for {build.framework.title} {minors}."))
    return [mismatch for mismatch in found if mismatch]


class NamedForAnotherPlatform(_OfClaim):
    rules = (WRONG_PYTHON, WRONG_PLATFORM)

    def __init__(self, entry: Entry, mismatch: _Mismatch, target: Target) -> None:
        super().__init__(entry, "error")
        self._mismatch = mismatch
        self._target = target

    @classmethod
    def in_stack(cls, context: Context, found: Sequence[Finding]) -> Iterator[Finding]:
        target = context.stack.target
        for entry in context.lookup.entries.values():
            name = entry.pin.wheel_name
            if name and (mismatch := _platforms_differ(name, target)):
                yield cls(entry, mismatch, target)

    @property
    def cause(self) -> Rule:
        return self._mismatch.rule

    def wording(self) -> Wording:
        return Wording(
            f"{self._subject} is not built for {self._target}",
            explanation=[self._mismatch.text],
            consequence="The installer will refuse the wheel.",
        )

    def remedies(self, catalog: Catalog) -> list[Remedy]:
        return [
            Remedy(f"take its wheel for {self._target}"),
            Remedy("give the true --python-version and --arch"),
        ]


def _platforms_differ(wheel_name: str, target: Target) -> _Mismatch | None:
    tag = "-".join(wheel_name.removesuffix(".whl").split("-")[-3:])
    tags = tags_of(tag)
    if tags.architecture != target.architecture and not tag.endswith("-any"):
        return _Mismatch(WRONG_PLATFORM, f"Its wheel is for {tag.rpartition('-')[2]}.")
    if target.python and not target.is_guessed and tags.distance_to(target.python):
        pythons = span(tags.pythons) if len(tags.pythons) < 3 else f"{tags.pythons[0]} or later"
        return _Mismatch(WRONG_PYTHON, f"Its wheel is for Python {pythons}.")
    return None


class StoodIn(Finding):
    """`by_name` are the pins that were judged by a claim, each with what made the claim."""

    rules = (STAND_IN,)

    def __init__(self, builds: Sequence[str], by_name: Sequence[Entry], has_gpu: bool) -> None:
        super().__init__("note")
        self._builds = builds
        self._by_name = by_name
        self._has_gpu = has_gpu

    @classmethod
    def in_stack(cls, context: Context, found: Sequence[Finding]) -> Iterator[Finding]:
        builds = []
        for build, packages in context.hosts.work.items():
            if build.stand_in:
                builds.append(_with_build(build.release, build.stand_in))
            for package in packages:
                if package.stand_in and package.release:
                    builds.append(_with_build(package.release, package.stand_in))
        by_name = []
        for entry in context.lookup.entries.values():
            if is_judged_by_claim(entry, context):
                by_name.append(entry)
        if builds or by_name:
            yield cls(builds, by_name, bool(context.hardware))

    def wording(self) -> Wording:
        clauses = []
        if self._builds:
            clauses.append(f"PyPI's build stood in for {series(self._builds, 6)}")
        by_evidence: dict[str, list[str]] = {}
        for entry in self._by_name:
            assert entry.claim is not None
            by_evidence.setdefault(entry.claim.evidence, []).append(entry.pin.name)
        for evidence, names in by_evidence.items():
            if len(names) > 1:
                clauses.append(f"{series(names, 6)} were each judged by {evidence} alone")
            else:
                clauses.append(f"{names[0]} was judged by {evidence} alone")
        consequence = None
        if self._has_gpu:
            consequence = sentence("the device code of the real builds is not known")
        return Wording("; ".join(clauses), consequence=consequence)


def is_judged_by_claim(entry: Entry, context: Context) -> bool:
    """Whether it says which release of a framework it is for, and the check has one to compare."""
    claim = entry.claim
    if claim is None or not claim.minors:
        return False
    return any(build.framework.key == claim.framework for build in context.hosts.work)


def _with_build(release: Release, variant: Variant) -> str:
    if variant.channel is Channel.CONDA:
        return f"conda's {release}"
    return str(release) if release.label else f"{release} for {variant.device}"
