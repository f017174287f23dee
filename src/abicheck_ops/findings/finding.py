"""The Finding: one root cause in one package, with its evidence, severity, words and remedies.

To add a kind of finding, subclass `Finding` in one of the files that families.py lists. Give it a
`Rule`, one of the three `in_...` methods that look for it, and `wording`. Nothing else names it.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from enum import Enum, auto
from typing import ClassVar, NamedTuple

from abicheck_ops import _core
from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.catalog.lookup import Lookup
from abicheck_ops.environments.stack import Stack
from abicheck_ops.frameworks.build import Build, Imported
from abicheck_ops.gpu.hardware import Hardware
from abicheck_ops.loader.outcome import Outcome
from abicheck_ops.packages.library import PackageLibrary
from abicheck_ops.packages.op_package import OpPackage
from abicheck_ops.phrases import sentence
from abicheck_ops.result import Severity
from abicheck_ops.trials.hosts import Hosts, NamedHosts
from abicheck_ops.trials.trial import Trial
from abicheck_ops.versions import Release

MOST_FILES = 3  # that a message names; a longer list would bury the cause


class Rule(NamedTuple):
    """What one code means, for `abicheck rules` and the docs. Codes are never renamed."""

    code: str
    summary: str
    meaning: str
    fix: str


class Difference(NamedTuple):
    """Mangled names. Most are never shown, so a report demangles only those that are."""

    wants: str
    has: str | None


class Wording(NamedTuple):
    """A finding's message, in parts."""

    headline: str
    files: Sequence[str] = ()  # a line for each library, which says what is wrong with it
    explanation: Sequence[str] = ()  # whole sentences
    differences: Sequence[Difference] = ()
    notes: Sequence[str] = ()
    consequence: str | None = None  # a sentence that even the short form of a note shows
    cause: str | None = None  # the sentence of the explanation that a brief report shows

    @property
    def message(self) -> str:
        """The parts as one paragraph."""
        parts = [f"{line}." for line in (self.headline, *self.files[:MOST_FILES])]
        if self.consequence:
            parts.append(self.consequence)
        return " ".join([*parts, *self.explanation, *map(sentence, self.notes)])


class Remedy(NamedTuple):
    """One thing that a user can do. It never chooses a version; that is the solver's job."""

    text: str  # A terminal breaks the line at each "\n".
    command: str | None = None
    # A repair puts right what is installed. If it is a finding's first remedy, a plan runs it.
    is_repair: bool = False
    outlasts_framework: bool = False  # whether the repair is needed on another framework too
    installs: str = ""  # the requirement of the framework's that the repair meets


class Need(Enum):
    """What the solver must do about a finding."""

    OTHER_RELEASE = auto()  # change the package, or the framework under it
    OTHER_FRAMEWORK = auto()  # change the framework itself, if any release of it would do
    ONE_FRAMEWORK = auto()  # keep only one of its distributions
    BOUNDS = auto()  # have the installer meet the finding's `requirements`


class Context(NamedTuple):
    """What a check knows of the whole Stack."""

    stack: Stack
    catalog: Catalog
    hardware: Hardware
    lookup: Lookup
    named: NamedHosts
    hosts: Hosts
    shadowed: Sequence[OpPackage]  # op packages that Python imports another copy of


class Excuse(NamedTuple):
    """Why an error may never come about, which makes it a warning."""

    unless: str = ""  # what may prevent it
    note: str = ""


class Finding:
    rules: ClassVar[Sequence[Rule]] = ()  # The first is its own, unless it overrides `cause`.

    # What the solver asks. Most kinds leave these as they are.
    need: Need | None = None
    requirements: Sequence[str] = ()
    blames_flags = False  # whether a wrong compiler flag explains it, so that only a rebuild helps
    blames_machine = False  # whether all that is lacking is no part of any framework
    is_about_hardware = False  # whether the GPU or its driver is at fault
    rests_on_device_code = False  # whether it would not hold for a build with other kernels
    is_unsure = False  # whether the files leave open that the import meets it at all
    spoils_plan = False  # whether a plan must not bring it about, even as a warning

    # What the history of an image is searched for.
    failed_loads: Sequence[Outcome] = ()
    blamed_files: Sequence[tuple[str, str]] = ()  # each one's path, and what to call it
    blamed_variable: str | None = None

    # What a finding about a whole Stack says of the check itself.
    leaves_gap = False  # whether it means that some part was not judged
    stops_check: str | None = None  # why the Stack then counts as not checked at all

    def __init__(
        self,
        severity: Severity,
        release: Release | None = None,
        libraries: Sequence[PackageLibrary] = (),
    ) -> None:
        self.release = release
        self.libraries = libraries
        self.is_fatal = severity == "error"  # if it comes about at all
        self._severity = severity
        # The check settles these.
        self.excuse: Excuse | None = None
        self.is_about_plain_package = False
        self.is_aside = False  # whether no framework or op package requires that plain package
        self.is_ignored = False

    # Looking for it. `found` has the findings that earlier kinds made of the same subject.

    @classmethod
    def in_build(
        cls, build: Build, imported: Imported, context: Context, found: Sequence[Finding]
    ) -> Iterable[Finding]:
        """Looks at the framework itself."""
        return ()

    @classmethod
    def in_trial(
        cls, trial: Trial, context: Context, found: Sequence[Finding]
    ) -> Iterable[Finding]:
        """Looks at one package on one build."""
        return ()

    @classmethod
    def in_stack(cls, context: Context, found: Sequence[Finding]) -> Iterable[Finding]:
        """Looks at the whole Stack, once every trial is done."""
        return ()

    # What it is

    @property
    def cause(self) -> Rule:
        """The rule for what is wrong. `--ignore` takes its code too."""
        return self.rules[0]

    @property
    def rule(self) -> Rule:
        """The rule that the report shows."""
        return self.cause

    @property
    def severity(self) -> Severity:
        is_softened = self.excuse or (self.is_aside and self.is_fatal)
        return "warning" if is_softened else self._severity

    @property
    def counts(self) -> bool:
        """Whether it is an error or a warning that is not ignored."""
        return self.severity != "note" and not self.is_ignored

    @property
    def package_name(self) -> str:
        """Libraries that no distribution lists go by their top-level folder."""
        if self.release:
            return self.release.name
        return self.libraries[0].file.inside.partition("/")[0] if self.libraries else ""

    @property
    def is_about_permissions(self) -> bool:
        refusals = []
        for outcome in self.failed_loads:
            refusals += [refused.refusal for refused in outcome.refused]
            for need in outcome.plan.not_found:
                refusals += [refusal for _, refusal in need.search.passed_over]
        return any(refusal.kind == _core.RefusalKind.DENIED for refusal in refusals)

    # What to say of it

    def wording(self) -> Wording:
        raise NotImplementedError

    def remedies(self, catalog: Catalog) -> list[Remedy]:
        """Returns alternatives, the best first. The solver's answer goes before them."""
        return []

    def outlook(self, catalog: Catalog) -> list[str]:
        """Returns notes on how the package fares on other releases of the framework."""
        return []

    def advice(self, catalog: Catalog) -> list[Remedy]:
        """Returns the remedies that are worth showing. A note needs none."""
        if self.severity == "note":
            return []
        if self.is_about_permissions:
            return [Remedy("change the mode or the owner, as `chmod a+rX` or `COPY --chown` does")]
        return self.remedies(catalog)

    def repair(self, catalog: Catalog) -> Remedy | None:
        """Returns the step that a plan takes for it, if that changes no version."""
        for remedy in self.advice(catalog)[:1]:
            if remedy.is_repair and remedy.command:
                return remedy
        return None
