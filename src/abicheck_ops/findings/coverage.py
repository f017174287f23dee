"""What a check leaves out, so that nothing passes in silence."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.findings.finding import Context, Finding, Remedy, Rule, Wording
from abicheck_ops.frameworks.framework import Framework
from abicheck_ops.packages.discovery import holds_no_elf
from abicheck_ops.packages.library import PackageLibrary
from abicheck_ops.phrases import series
from abicheck_ops.result import Severity
from abicheck_ops.trials.hosts import LeftOut, Selection
from abicheck_ops.versions import Release

NO_HOST = Rule(
    "no-host",
    "Op libraries, and no framework to check them against",
    "Nothing could be checked, so the exit status is 2. It is only a note if the package has "
    "another job, and neither requires nor imports that framework.",
    "Install the framework, or name one with `--against`.",
)
NOT_JUDGED = Rule(
    "not-judged",
    "A part that the files cannot settle",
    "A warning for a musl wheel or image, a 32-bit image, a wheel for a processor that the "
    "catalog lacks, or a pin of a framework or an op package that the catalog cannot speak "
    "for: a newer release, a package whose wheels it does not hold, a URL, or a package that is "
    "built from source. The exit status is 2 if nothing else in that PATH could be judged. "
    "Under `--gpu`, also for damaged device code, and a snapshot that records none. A note for "
    "a range of releases that runs past the catalog, a URL of an unnamed package, or an import "
    "hook, an image's entrypoint or a line of a Dockerfile that abicheck cannot follow.",
    "Check the wheel or the installed environment, name the host with `--against`, or name "
    "the hidden folder as PATH.",
)
SKIPPED = Rule(
    "skipped",
    "A wheel with no ELF library, or a copy that Python does not import",
    "A note. The wheel is pure Python, or is for macOS or Windows. Or the package is hidden by "
    "another copy that comes earlier on the import path. Or a pinned package compiles its ops "
    "only when they are first used.",
    "Nothing, unless the build should have put an op into it. `--require-ops` fails a run "
    "that finds none.",
)

_NAME_HOST = "name one with --against: its folder, its wheel, a snapshot"


class Untried(Finding):
    """Op libraries that went to no build, of one package or of several."""

    why: LeftOut | None = None  # Each subclass is for one.
    level: Severity = "warning"
    leaves_gap = True

    def __init__(self, ops: Selection, framework: Framework, context: Context) -> None:
        releases = {package.release for package in ops}
        libraries: list[PackageLibrary] = []
        for members in ops.values():
            libraries += members
        release = releases.pop() if len(releases) == 1 else None
        super().__init__(self.level, release, libraries)
        self._framework = framework
        self._packages = series(map(str, ops))
        self._stack = context.stack
        self._files = [library.file.inside for library in libraries]

    @classmethod
    def in_stack(cls, context: Context, found: Sequence[Finding]) -> Iterator[Finding]:
        for (why, framework), ops in context.hosts.left_out.items():
            if why is cls.why:
                yield cls(ops, framework, context)


class NoHost(Untried):
    rules = (NO_HOST,)
    why = LeftOut.NO_HOST
    level = "error"

    def __init__(self, ops: Selection, framework: Framework, context: Context) -> None:
        super().__init__(ops, framework, context)
        self.stops_check = f"it holds op libraries, but no {framework.title} was found for them"

    def wording(self) -> Wording:
        headline = f"there is no {self._framework.title} to check {self._packages} against"
        where = "None is in or around the path, or in the active environment."
        return Wording(headline, self._files, [where])

    def remedies(self, catalog: Catalog) -> list[Remedy]:
        name = _NAME_HOST
        for example in catalog.published(self._framework.catalogued[0])[-1:]:
            name += f" or a release such as {example.release.pin}"
        return [Remedy(f"install {self._framework.title} beside it"), Remedy(name)]


class HostNotNeeded(Untried):
    rules = (NO_HOST,)
    why = LeftOut.NOT_NEEDED
    level = "note"

    def wording(self) -> Wording:
        title = self._framework.title
        return Wording(
            f"{self._packages} also has ops for {title}, which is absent",
            self._files,
            consequence=f"It does not require {title}, so only its use with {title} is lost.",
        )


class NoPinnedHost(Untried):
    rules = (NOT_JUDGED,)
    why = LeftOut.NO_PINNED_HOST

    def __init__(self, ops: Selection, framework: Framework, context: Context) -> None:
        super().__init__(ops, framework, context)
        self._is_pinned = context.lookup.pins_framework(framework)

    def wording(self) -> Wording:
        title = self._framework.title
        why = f"The file pins no {title}, and nothing in it requires one that the catalog has."
        if self._is_pinned:
            why = (
                f"The catalog lacks the {title} that the file asks for, "
                "so there is none to try it on."
            )
        return Wording(f"{self._packages} was not judged", consequence=why)

    def remedies(self, catalog: Catalog) -> list[Remedy]:
        if self._is_pinned:
            return [Remedy(_NAME_HOST)]
        title = self._framework.title
        return [Remedy(f"pin the {title} that it will run on, or name that with --against")]


class UncataloguedProcessor(Untried):
    rules = (NOT_JUDGED,)
    why = LeftOut.PROCESSOR

    def wording(self) -> Wording:
        processor, title = self._stack.target.architecture, self._framework.title
        why = f"It is for {processor}, and the catalog has no such {title} for that processor."
        return Wording(f"{os.path.basename(self._stack.label)} was not judged", explanation=[why])

    def remedies(self, catalog: Catalog) -> list[Remedy]:
        return [Remedy(_NAME_HOST)]


class ForMusl(Untried):
    rules = (NOT_JUDGED,)
    why = LeftOut.MUSL

    def wording(self) -> Wording:
        why = "It is for musl, and abicheck models glibc."
        return Wording(f"{os.path.basename(self._stack.label)} was not judged", explanation=[why])


class Remark(Finding):
    """A finding whose words are known as soon as it is found, and that has no remedy."""

    def __init__(
        self, severity: Severity, wording: Wording, release: Release | None = None
    ) -> None:
        super().__init__(severity, release)
        self._wording = wording

    def wording(self) -> Wording:
        return self._wording


class UnmodelledRoot(Remark):
    rules = (NOT_JUDGED,)
    leaves_gap = True

    @classmethod
    def in_stack(cls, context: Context, found: Sequence[Finding]) -> Iterator[Finding]:
        if system := context.stack.environment.root.loader.unmodelled:
            modelled = "glibc" if system == "musl" else "64-bit, little-endian processors"
            why = f"It is for {system}, and abicheck models {modelled}."
            yield cls(
                "warning", Wording(f"{context.stack.label} was not judged", explanation=[why])
            )


class NoElf(Remark):
    rules = (SKIPPED,)

    @classmethod
    def in_stack(cls, context: Context, found: Sequence[Finding]) -> Iterator[Finding]:
        for libraries in context.stack.libraries:
            wheel = libraries.wheel
            if wheel and holds_no_elf(libraries):
                release = Release(wheel.name, wheel.version)
                for distribution in libraries.environment.site(wheel.site).distributions[:1]:
                    release = distribution.release
                headline = f"{os.path.basename(wheel.path)} holds no ELF library"
                yield cls("note", Wording(headline), release)


class Shadowed(Remark):
    rules = (SKIPPED,)

    @classmethod
    def in_stack(cls, context: Context, found: Sequence[Finding]) -> Iterator[Finding]:
        for package in context.shadowed:
            winner = package.libraries[0].file.shadowed_by
            wording = Wording(
                f"{package} in {package.site} was not checked",
                consequence=f"Python imports the copy of {package.top} in {winner} instead.",
            )
            yield cls("note", wording, package.release)


class UnknownHook(Remark):
    rules = (NOT_JUDGED,)

    @classmethod
    def in_stack(cls, context: Context, found: Sequence[Finding]) -> Iterator[Finding]:
        libraries = context.stack.libraries[0]
        for path_file in libraries.environment.unknown_hooks if libraries.searched else ():
            wording = Wording(
                f"{path_file} changes the import path in a way that abicheck cannot follow",
                consequence="What it adds was not checked. Name that folder as PATH to check it.",
            )
            yield cls("note", wording)


class RangePastCatalog(Remark):
    rules = (NOT_JUDGED,)

    @classmethod
    def in_stack(cls, context: Context, found: Sequence[Finding]) -> Iterator[Finding]:
        tried = {build.framework: build for build, ops in context.hosts.work.items() if ops}
        for framework, requirement in context.hosts.ranges:
            if framework not in tried:
                continue
            catalogued = context.catalog.builds_beside(tried[framework])
            newest = catalogued.newest.release if catalogued.builds else None
            if newest and requirement.admits_later_than(newest.minor or newest.text):
                del tried[framework]  # One note for each framework is enough.
                wording = Wording(
                    f"{requirement} runs past the catalog, which ends at {newest.text}",
                    consequence="Later releases were not checked. "
                    "Give --against the wheel of one to check it.",
                )
                yield cls("note", wording)
