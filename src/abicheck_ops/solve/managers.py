"""The steps that carry solutions out, with pip or `uv pip`, or by editing a file of pins."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence

from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.catalog.published import Published
from abicheck_ops.environments.distributions import Distribution, needs_extra, required_name
from abicheck_ops.environments.installers import Installer, installer_for
from abicheck_ops.environments.stack import PinsFile
from abicheck_ops.packages.requirements import NO_BOUNDS, Bounds, applicable, joined
from abicheck_ops.phrases import series
from abicheck_ops.solve.plan import Choice, Move, Solution
from abicheck_ops.solve.problem import Problem
from abicheck_ops.versions import Channel, Release, allows, spelled


class Manager:
    """Whatever manages a Stack. This one gives commands for pip or `uv pip`."""

    resolves = False  # whether it refuses releases whose requirements contradict each other
    knows_sources = False  # whether it knows the index of each release that is not on PyPI

    def __init__(self, problem: Problem, catalog: Catalog) -> None:
        self._problem = problem
        self._catalog = catalog
        self._installer = installer_for(problem.environment)
        self.caveats: Sequence[str] = ()
        # Only a project has these.
        self.locked: Mapping[str, Release] = {}  # what its tool's next run would install
        self.overridden: Collection[str] = ()  # names on which it ignores every requirement
        self.constraints: Bounds = NO_BOUNDS  # limits on versions, which no plan rewrites
        self.projects: Collection[str] = ()  # its own distributions, whose requirements it rewrites

    def can_lock(self, published: Published) -> bool:
        return True

    def restores_lock(self, solutions: Sequence[Solution]) -> bool:
        return False

    def commands(self, solutions: Sequence[Solution]) -> list[str]:
        """Returns shell lines, in order. Rebuilds come last, on the final framework."""
        lines: list[str] = []
        for solution in solutions:
            lines += self._repairs(solution)
            lines += self._removals(solution)
        lines += self._installs(solutions)
        for solution in solutions:
            for choice in solution.choices:
                if choice.move is Move.REBUILD and choice.member.rebuild:
                    lines.append(choice.member.rebuild)
        return lines

    def instructions(self, solutions: Sequence[Solution], commands: Sequence[str]) -> list[str]:
        """Returns the sentences that go with the commands."""
        sentences = list(self.caveats)
        for solution in solutions:
            for name in solution.followers:
                # The commands leave it out, since an index may hold a stranger's package.
                if not self._catalog.is_public(name):
                    sentences.append(
                        f"The requirements of {name} rule this out, so also install another "
                        "release of it, from where it came from."
                    )
            sentences += self._private_needs(solution)
        return [*sentences, self._lead_in(solutions)] if commands else sentences

    def _private_needs(self, solution: Solution) -> Iterator[str]:
        """Yields a sentence for what a release from a private index needs, and no command gets."""
        for choice in solution.choices:
            unmet = []
            for name, versions in applicable(choice.requires, self._problem.target).items():
                present = self._problem.versions.get(name)
                is_met = present is not None and allows(versions, present.text)
                if not (is_met or self._catalog.is_public(name) or solution.choice_for(name)):
                    unmet.append(spelled(name, versions))
            if choice.source and unmet:
                yield f"{choice.new} also requires {series(unmet, 9)}, which you must install too."

    def _lead_in(self, solutions: Sequence[Solution]) -> str:
        environment = self._problem.environment
        run = "run"
        if environment and environment.root.image:
            run = "add to the Dockerfile, after its last install"
        if any(map(self._leaves_changes_to_user, solutions)):
            run = f"make the changes that say how, then {run}"
        if environment and environment.interpreter is None:
            run += ", with the pip of that environment"
        return f"{run[0].upper()}{run[1:]}:"

    def _leaves_changes_to_user(self, solution: Solution) -> bool:
        if solution.moves_framework and not solution.group.has_known_source:
            return True
        is_from_elsewhere = any(choice.is_from_elsewhere for choice in solution.choices)
        return is_from_elsewhere or any(map(self._is_from_conda, solution.displaced))

    def _is_from_conda(self, name: str) -> bool:
        distribution = self._problem.distributions.get(name)
        return distribution is not None and distribution.installer == "conda"

    # What comes first

    def _repairs(self, solution: Solution) -> list[str]:
        repairs = []
        for repair in solution.group.repairs:
            if repair.outlasts_framework or not solution.moves_framework:
                repairs.append(repair)
        for choice in solution.choices:
            if choice.move is Move.KEEP:
                repairs += choice.member.repairs
        repairs += solution.repairs
        return list(dict.fromkeys(repair.command for repair in repairs if repair.command))

    def _removals(self, solution: Solution) -> list[str]:
        """Removes what an installer would leave in the way."""
        names = [name for name in solution.names_to(Move.REMOVE) if name in self._problem.versions]
        names += self._splitting(solution) + self._other_builds(solution)
        if self._installs_framework(solution) and self._problem.is_installed:
            names += self._other_owners(solution) + self._rival_gpu_libraries(solution)
        if self._is_under_target(solution) and not self._installer.is_uv:
            return self._removals_under_target(names, solution)
        if not names:
            return []
        return [self._installer.into(_framework_files(solution)).uninstall(*names)]

    def _removals_under_target(self, names: Sequence[str], solution: Solution) -> list[str]:
        """pip cannot uninstall from a `--target` folder.

        It writes over what is there, but leaves the old metadata beside the new.
        """
        unwanted = solution.names_to(Move.REMOVE)
        replaced = [choice.member.name for choice in solution.choices if choice.published]
        if self._installs_framework(solution):
            replaced += [solution.group.name, *solution.displaced]
        paths, elsewhere = [], []
        for name in dict.fromkeys([*names, *replaced]):
            distribution = self._distribution(name, solution)
            if distribution and self._installer.into(distribution).target:
                paths.append(distribution.folder)
                if name in unwanted:
                    packages = sorted(distribution.python_packages)
                    paths += [os.path.join(distribution.site, top) for top in packages]
            elif name in names:
                elsewhere.append(name)
        lines = []
        if elsewhere:
            lines.append(self._installer.uninstall(*elsewhere))
        if paths:
            lines.append(shlex.join(["rm", "-rf", *paths]))
        return lines

    def _distribution(self, name: str, solution: Solution) -> Distribution | None:
        choice = solution.choice_for(name)
        return choice.member.distribution if choice else self._problem.distributions.get(name)

    def _is_under_target(self, solution: Solution) -> bool:
        changed = [choice for choice in solution.choices if choice.move is not Move.KEEP]
        distributions = [choice.member.distribution for choice in changed]
        distributions.append(_framework_files(solution))
        return any(self._installer.into(distribution).target for distribution in distributions)

    def _installs_framework(self, solution: Solution) -> bool:
        return solution.moves_framework and solution.group.has_known_source

    def _splitting(self, solution: Solution) -> list[str]:
        """Returns the old releases that may own files of a new dependency, split off from them.

        pip installs the dependency first, and then deletes those files with the old release.
        """
        names = []
        for choice in self._named(solution):
            old = choice.member.distribution
            if old and self._problem.environment and len(old.python_packages) > 1:
                needs = applicable(choice.requires, self._problem.target)
                if not needs.keys() <= self._problem.versions.keys():
                    names.append(choice.member.name)
        return names

    def _other_builds(self, solution: Solution) -> list[str]:
        """Returns the builds that would meet the pin of another build, since that has no label."""
        changes = [(choice.member.release, choice.release) for choice in self._named(solution)]
        if self._installs_framework(solution):
            changes.append((solution.group.release, solution.release))
        names = []
        for old, new in changes:
            if old and new and old is not new and (old.name, old.public) == (new.name, new.text):
                names.append(new.name)
        return names

    def _other_owners(self, solution: Solution) -> list[str]:
        """An installer replaces a distribution only with one of the same name."""
        current = solution.group.current
        if current is None:
            return []
        owners = list(dict.fromkeys(owner.name for owner in current.owners or [current.release]))
        return [] if owners == [solution.build.name] else owners

    def _rival_gpu_libraries(self, solution: Solution) -> list[str]:
        """nvidia-nccl-cu12 and nvidia-nccl-cu13 own the same files, so both must go first."""
        build, names = solution.build, []
        catalogued = self._catalog.builds_beside(build)
        similar = catalogued.nearest_for(build, build.stand_in) if build.stand_in else build
        for part in catalogued.published_as(similar).includes if similar else ():
            wanted = required_name(part)
            if family := re.fullmatch(r"(nvidia-.+-cu)\d+", wanted):
                is_relative = re.compile(rf"{family[1]}\d+").fullmatch
                present = list(filter(is_relative, self._problem.versions))
                if present != [wanted]:
                    names += present
        return names

    # Installing

    def _installs(self, solutions: Sequence[Solution]) -> list[str]:
        # NumPy, for one, is shared, so every command carries every framework's bounds.
        bounds = joined(*(solution.bounds for solution in solutions))
        lines: list[str] = []
        for solution in solutions:
            lines += self._install(solution, bounds)
        return lines

    def _install(self, solution: Solution, bounds: Bounds) -> Iterator[str]:
        framework = solution.build.release
        installer = self._installer.into(_framework_files(solution))
        yield from self._install_from_index(solution, installer)
        choices = []
        for choice in self._named(solution):
            if choice.source and choice.new:
                yield self._installer.into(choice.member.distribution).install_alone(
                    *choice.source, choice.new.pin
                )
            elif not choice.index_url:
                choices.append(choice)
        pins = [choice.release.pin for choice in choices if choice.release]
        wheel = self._problem.stack.libraries[0].wheel
        if wheel and solution.group.current is None:  # Nothing at all is installed yet.
            pins.append(wheel.path)
        followers = list(filter(self._catalog.is_public, solution.followers))
        rest = []
        for name, versions in bounds.items():
            is_from_conda = name in solution.displaced and self._is_from_conda(name)
            if self._catalog.is_public(name) and not is_from_conda:
                rest.append(spelled(name, versions))
        rest += followers
        missing, rival = self._missing(solution), self._rival(solution)
        is_plain = solution.installs_from_pypi and not self._is_under_target(solution)
        if is_plain and rival is None and (pins or solution.moves_framework):
            rest += missing if any(choice.source for choice in solution.choices) else []
            yield installer.install(framework.pin, *pins, *rest)
        elif is_plain and rival and (missing or followers):
            # Those may require the rival too, and must be chosen for this very release.
            yield installer.install(f"{rival}=={framework.text}", *pins, *rest)
            yield installer.uninstall(rival)
            yield installer.reinstall(framework.pin)
        else:
            # A pin that is met installs nothing, and keeps a dependency from moving the framework.
            has_pin = bool(missing) and (bool(solution.index_url) or not solution.moves_framework)
            has_pin |= solution.moves_framework and solution.installs_from_pypi
            first = [framework.pin] if has_pin and self._catalog.is_public(framework.name) else []
            if first or missing or (rest and self._displaces_others(solution)):
                yield installer.install(*first, *missing, *rest)
            yield from self._install_alone(choices, pins[len(choices) :])

    def _install_from_index(self, solution: Solution, installer: Installer) -> list[str]:
        """The framework's index also has all that the framework requires, but little else."""
        pins = [choice.new.pin for choice in solution.choices if choice.new and choice.index_url]
        if solution.index_url and solution.moves_framework:
            return [
                installer.install("--index-url", solution.index_url, solution.release.pin, *pins)
            ]
        return [installer.install_alone("--index-url", solution.index_url, *pins)] if pins else []

    def _named(self, solution: Solution) -> list[Choice]:
        """Returns the choices that a command names.

        When the framework moves, a release that only a log tells of is named even if it stays.
        """
        is_from_log = self._problem.stack.pins_file is None
        holds_the_rest = is_from_log and self._installs_framework(solution)
        choices = []
        for choice in solution.choices:
            member = choice.member
            is_unseen = member.distribution is None and member.channel is Channel.PYPI
            is_held = choice.move is Move.KEEP and is_unseen and holds_the_rest
            if is_held or (choice.published and not choice.is_from_elsewhere):
                choices.append(choice)
        return choices

    def _install_alone(self, choices: Sequence[Choice], wheels: Sequence[str]) -> list[str]:
        by_installer: dict[Installer, list[str]] = {}
        for choice in choices:
            assert choice.release is not None
            installer = self._installer.into(choice.member.distribution)
            by_installer.setdefault(installer, []).append(choice.release.pin)
        for wheel in wheels:
            by_installer.setdefault(self._installer, []).append(wheel)
        return [installer.install_alone(*pins) for installer, pins in by_installer.items()]

    def _displaces_others(self, solution: Solution) -> bool:
        """Whether some distribution must change, that neither a repair nor conda sees to."""
        repaired = [required_name(repair.installs) for repair in solution.group.repairs]
        for name in solution.displaced:
            if name not in repaired and not self._is_from_conda(name):
                return True
        # A finding may show a distribution that has no metadata, or that a log does not name.
        for finding in self._problem.findings:
            lines = finding.requirements
            if lines and required_name(lines[0]) not in self._problem.versions:
                return True
        return False

    def _missing(self, solution: Solution) -> list[str]:
        """Returns what the new releases require and the Stack lacks, apart from the framework."""
        problem, choices = self._problem, self._named(solution)
        if solution.moves_framework:  # Those from its index are installed with what they require.
            choices = [choice for choice in choices if not choice.index_url]
        planned = {choice.member.name for choice in choices}
        needs = []
        for choice in choices:
            new = dict(applicable(choice.requires, problem.target))
            if problem.environment is None:  # What the old release required is taken to be there.
                old = applicable(choice.member.requires or choice.requires, problem.target)
                for name in old.keys() - problem.versions.keys():
                    new.pop(name, None)
            if choice.source:  # An index may hold a stranger's package under a private name.
                new = {name: new[name] for name in new if self._catalog.is_public(name)}
            needs.append(new)
        missing = []
        for name, versions in joined(*needs).items():
            present = problem.versions.get(name)
            is_planned = name in planned or solution.build.framework.distributions.fullmatch(name)
            if not is_planned and not (present and allows(versions, present.text)):
                missing.append(spelled(name, versions))
        return missing

    def _rival(self, solution: Solution) -> str | None:
        """A requirement on `tensorflow` would write that over `tensorflow-cpu`, and keep both."""
        build = solution.build
        required = {build.framework.module} if solution.followers else set()
        for choice in self._named(solution):
            required.update(applicable(choice.requires, self._problem.target))
        rivals = required.intersection(build.framework.catalogued) - {build.name}
        return min(rivals, default=None)


def _framework_files(solution: Solution) -> Distribution | None:
    current = solution.group.current
    return current.distribution if current else None


class FileEditor(Manager):
    """A file of pins is changed by editing it, or whatever it was made from."""

    def __init__(self, problem: Problem, catalog: Catalog, file: PinsFile) -> None:
        super().__init__(problem, catalog)
        self._file = file
        self.resolves = not file.is_locked

    def commands(self, solutions: Sequence[Solution]) -> list[str]:
        return []

    def instructions(self, solutions: Sequence[Solution], commands: Sequence[str]) -> list[str]:
        sentences = list(self.caveats)
        bounds = joined(*(solution.bounds for solution in solutions))
        needs = []
        for name, versions in bounds.items():
            pinned = self._problem.versions.get(name)
            if pinned is None:  # Otherwise it is met, or is among the plan's changes.
                needs.append(spelled(name, versions))
        if needs:
            sentences.append(f"The binaries also need {series(sorted(needs), 9)}.")
        sentences += filter(None, map(_pulled_in, solutions))
        if self._file.how_to_change:
            return [*sentences, self._file.how_to_change]
        others = []
        for solution in solutions:
            others += [name for name in solution.displaced if name not in bounds]
        edit = "Edit the lines to match."
        if others:
            edit += f" The pins of {series(others, len(others))} must move with them."
        return [*sentences, edit]


def _pulled_in(solution: Solution) -> str | None:
    """A resolver would add the distribution that a package names, over the chosen one."""
    build = solution.build
    for choice in solution.choices:
        for line in choice.requires:
            name = required_name(line)
            if name in build.framework.catalogued and name != build.name and not needs_extra(line):
                return f"{choice.member.name} requires {name}, so install it with --no-deps."
    return None
