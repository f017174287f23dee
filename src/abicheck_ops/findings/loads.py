"""What the findings about a package on a build share: who fails, what is lost, how to rebuild."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.catalog.supply import Supply
from abicheck_ops.environments.distributions import Distribution
from abicheck_ops.environments.installers import installer_for
from abicheck_ops.files.architectures import architecture_name
from abicheck_ops.findings.finding import Finding, Need, Remedy, Rule
from abicheck_ops.phrases import count
from abicheck_ops.result import SEVERITIES, Severity
from abicheck_ops.trials.trial import Load, Role, Survey, Trial
from abicheck_ops.versions import Channel

_T = TypeVar("_T")

BROKEN_FRAMEWORK = Rule(
    "broken-framework",
    "Importing the framework itself will fail",
    "A library that its import loads is missing or damaged, or lacks a symbol, or one of its "
    "plugins cannot load. The finding names the library, the copy that won, and the "
    "distribution or variable that put it there. If the framework's own libraries fail, its "
    "ops are left unjudged.",
    "Install the release that the framework's metadata asks for, take the other copy off "
    "`LD_LIBRARY_PATH`, or fix or remove the plugin.",
)
MATCH_THE_HOST = (
    "Install the release of the package that was built for this host, pin the framework "
    "to a release that the package fits, or rebuild the op."
)
USUAL_FLAGS = "the flags that `abicheck flags` prints"

_HARMLESS = (Role.ALTERNATIVE, Role.OTHER_RELEASE, Role.DEPENDENCY, Role.LEFTOVER)
_UNSURE = (Role.CONDITIONAL, Role.NOT_FOLLOWED)
_CONSEQUENCES = {
    Role.IMPORT: "`import {module}` will fail.",
    Role.GUTTED: "Its Python is gone too, so `import {module}` will fail or give an empty module.",
    Role.OPERATOR: "`import {module}` will fail, saying that operator {operator} does not exist.",
    Role.PLUGIN: "The framework loads its plugins as it starts, so `import {framework}` will fail.",
    Role.CONDITIONAL: "`import {module}` fails {reason}.",
    Role.NOT_FOLLOWED: "abicheck cannot tell whether `import {module}` loads it: {reason}.",
    Role.LAZY: "`import {module}` opens it with RTLD_LAZY, and dies only if it calls one of those.",
    Role.OTHER_RELEASE: "It is for another release, and the import does not load it here.",
    Role.GUARDED: "`import {module}` catches the failure, so it works without {contents}.",
    Role.LATER: "The import does not load it, but what needs it in {module} will fail.",
    Role.FRAMEWORK_EXTRA: "`import {framework}` does not load it, so only what uses it will fail.",
    Role.ALTERNATIVE: "The package uses another build of it, so nothing is lost.",
    Role.DEPENDENCY: "It loads with the library that needs it, so nothing is lost.",
    Role.LEFTOVER: "The package's Python never names it, so nothing is lost.",
}


class OfLoads(Finding):
    """A finding about some libraries of one trial. The first of `loads` matters most."""

    def __init__(self, trial: Trial, loads: Iterable[Load], severity: Severity) -> None:
        self.trial = trial
        self.loads = list({load.library.file.path: load for load in loads}.values())
        super().__init__(severity, trial.package.release, [load.library for load in self.loads])

    @property
    def package_name(self) -> str:
        return self.trial.package.name

    # These serve the kinds whose `need` is another release.

    def remedies(self, catalog: Catalog) -> list[Remedy]:
        """Returns the ways to match the package and the framework that need no other version."""
        trial, package = self.trial, self.trial.package
        if package.is_plain and package.source.wheel is None:
            return [Remedy("install a build of it for the libraries that are here, or rebuild it")]
        if package.is_plain or not trial.build.has_framework:
            return [Remedy("link the library that defines the missing symbols, or rebuild it")]
        if package.known.optional and package.release:
            command = installer_for(trial.build.environment).uninstall(package.release.name)
            text = f"uninstall it, if you do not use it ({package.known.optional})"
            return [Remedy(text, command)]
        remedies = []
        is_pips = package.distribution and package.distribution.installer != "conda"
        if is_pips and _is_unpublished_build(trial):
            source = f"the same source as {trial.framework.title}"
            if trial.build.release.channel is Channel.CONDA:
                source += " (conda)"
            remedies.append(Remedy(f"take {package.name} from {source}"))
        return [*remedies, self.rebuilding()]

    def rebuilding(self) -> Remedy:
        return rebuild_with_flags(self.trial)

    def outlook(self, catalog: Catalog) -> list[str]:
        trial = self.trial
        if self.need is not Need.OTHER_RELEASE or self.severity == "note":
            return []
        survey, title = _catalogued_survey(trial, catalog) or trial.survey, trial.framework.title
        # A survey tries PyPI's builds of the framework, which another build of an op is not for.
        if survey is None or (trial.package.stand_in and not survey.fitting):
            return []
        releases = catalog.describe(survey.fitting or survey.loading)
        if survey.fitting and _is_unpublished_build(trial):
            note = f"it fits the published wheels of {releases}, and this is another build"
        elif survey.fitting:
            note = f"it fits {releases}"
        elif survey.loading:
            note = (
                f"it loads into {releases}, but its virtual tables, its layouts or its metadata "
                "disagree with those, so no pin is advised"
            )
        elif any(trial.claim.admits(build.version) for build in survey.catalogued):
            note = (
                f"it loads into none of the catalogued {title} releases, "
                f"so no {title} pin will help"
            )
        else:
            note = (
                f"the {title} release that it is for is not in the catalog, "
                "so it could not be tried"
            )
        if newest := catalog.newest_before(trial.build.release):
            return [note, f"this {title} is newer than the catalog, which ends at {newest.version}"]
        return [note]


class CannotLoad(OfLoads):
    """The loader will refuse these libraries. trials/severity.py has weighed each failure."""

    def __init__(self, trial: Trial, loads: Sequence[Load]) -> None:
        super().__init__(trial, loads, loads[0].severity)
        self.impact = self.loads[0].impact if self.loads[0].fails else None
        self.blames_machine = self.impact is not None and self.impact.blames_machine
        self.is_unsure = self.impact is not None and self.impact.role in _UNSURE
        # An installed plugin that cannot load takes the whole framework with it.
        paths = {library.file.path for library in self.libraries}
        self.breaks_framework = self.is_fatal and bool(paths & set(trial.imported.broken_plugins))

    @property
    def lacks_only_the_machines(self) -> bool:
        """Whether it lacks only what a machine may well have, and is not known to lack."""
        if self.impact is None or self.is_fatal:
            return False
        is_lost = self.impact.role not in _HARMLESS or self.severity != "note"
        return is_lost and (self.blames_machine or self.impact.role is Role.GPU_DRIVER)

    @property
    def rule(self) -> Rule:
        return BROKEN_FRAMEWORK if self.breaks_framework else self.cause

    def advice(self, catalog: Catalog) -> list[Remedy]:
        remedies = super().advice(catalog)
        if self.breaks_framework and not self.is_about_permissions:
            installer = installer_for(self.trial.build.environment)
            command = installer.uninstall(self.release.name) if self.release else None
            remedies.append(Remedy("remove the plugin, if you do not use it", command))
        return remedies

    @property
    def headline(self) -> str:
        package, build = self.trial.package, self.trial.build
        role = self.impact.role if self.impact else Role.UNKNOWN
        libraries = count(len(self.libraries), "library")
        if self.breaks_framework:
            return f"{build} cannot be imported, because its plugin {package} cannot load"
        if role is Role.GPU_DRIVER:
            return f"{libraries} of {package} can load only where there is a GPU driver"
        if self.impact and self.impact.depends_on_machine:
            return f"{package} needs more of the machine than its wheel's tag promises"
        into = f" into {build}" if build.has_framework and not package.is_plain else ""
        if self.is_fatal:
            return f"{package} cannot load{into}"
        if self.severity == "note" and role is not Role.CONDITIONAL:
            libraries = count(len(self.libraries), "optional library")
        return f"{libraries} of {package} cannot load{into}"

    @property
    def consequence(self) -> str | None:
        """What the user loses because these libraries do not load."""
        impact = self.impact
        if impact is None or (impact.role in _HARMLESS and self.severity != "note"):
            return None
        template = _CONSEQUENCES.get(impact.role, "")
        contents = "it" if self.trial.package.is_plain else "the ops in there"
        framework = self.trial.framework.module
        loss = template.format(framework=framework, contents=contents, **impact._asdict())
        if not impact.depends_on_machine:
            return loss or None
        unknown = "A pin does not say what the machine has."
        if not loss:
            return unknown
        return f"{unknown} Where those are missing, {loss[0].lower()}{loss[1:]}"


def weight(load: Load) -> tuple[int, int]:
    """Sorts the gravest failures first."""
    return SEVERITIES.index(load.severity), load.impact.role.value if load.impact else 0


def by_impact(items: Iterable[_T], load_of: Callable[[_T], Load]) -> list[list[_T]]:
    """Groups failures into findings: one for all errors, and one for each other kind of loss."""
    groups: dict[object, list[_T]] = {}
    of_import: object = None  # the key of the failures that stop the import
    for item in sorted(items, key=lambda item: weight(load_of(item))):
        load = load_of(item)
        impact = load.impact
        key: object = (weight(load), impact.reason if impact else "")
        if load.breaks_package:
            key = ()
        if impact and impact.role is Role.IMPORT:
            of_import = key
        elif impact and impact.role is Role.NOT_FOLLOWED and of_import is not None:
            key = of_import  # The import fails anyway, so whether it gets this far is moot.
        groups.setdefault(key, []).append(item)
    return list(groups.values())


def file_line(load: Load, problem: str) -> str:
    return f"{load.library.file.inside}: {problem}"


def claimed_release(trial: Trial) -> str:
    """Says where a package names the release that it is for."""
    if built_for := trial.claim.built_for:
        record = built_for.file or "its version number"
        return f"{record} names {trial.framework.title} {built_for.minors[0]}"
    return f"its metadata asks for {trial.claim.declared[0]}"


def rebuild_with_flags(trial: Trial, extra_link_flags: Sequence[str] = ()) -> Remedy:
    host = trial.build.host
    link_flags = dict.fromkeys((*host.link_flags, *extra_link_flags))
    first = f"rebuild it against this {trial.framework.title}'s headers, with"
    return Remedy("\n".join((first, shlex.join(host.compile_flags), shlex.join(link_flags))))


def rebuild_without_flags(trial: Trial) -> Remedy:
    return Remedy(f"rebuild it against this {trial.framework.title}'s headers, with {USUAL_FLAGS}")


def reinstall(text: str, distribution: Distribution, supply: Supply) -> Remedy:
    """Returns the repair that puts the same files back, or else words for where to get them."""
    if command := supply.reinstall(distribution):
        return Remedy(text, command, is_repair=True)
    name = distribution.release.name
    if distribution.installer == "conda":
        return Remedy(f"reinstall the conda package that provides {name}")
    return Remedy(
        f"reinstall {name} from {supply.place_of(distribution)}, or build its wheel again"
    )


def _catalogued_survey(trial: Trial, catalog: Catalog) -> Survey | None:
    """For a built-in release, the catalog has the builds that it fits, and none need be tried."""
    recorded = trial.package.recorded
    if recorded is None or recorded.stand_in or trial.find_survey is None:
        return None
    published = catalog.find(recorded.release, architecture_name(trial.build.architecture))
    if published is None or published.is_stored:
        return None
    builds = catalog.builds_beside(trial.build).builds
    fitting = [build for build in builds if build.version in published.fits.get(build.name, ())]
    return Survey({}, fitting, fitting, builds) if fitting else None


def _is_unpublished_build(trial: Trial) -> bool:
    """Whether the host differs from the published wheel that most packages are built against."""
    if trial.build.origin != "pip":
        return True
    if trial.build.source == "catalog" and trial.build.twin is None:
        return False
    loading = trial.survey.loading if trial.survey else ()
    twin = trial.build.twin.release if trial.build.twin else trial.build.release
    is_twin_loading = any(build.release == twin for build in loading)
    return trial.is_broken and is_twin_loading
