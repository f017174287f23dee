"""Projects of uv and Poetry. Their next run undoes any change that the lock does not have.

So a plan for one changes the project's requirements with the tool's own commands. If the lock is
good, and only the environment has drifted from it, the plan is just to install the lock again.
"""

from __future__ import annotations

import base64
import hashlib
import os
import re
import shlex
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.catalog.published import Published
from abicheck_ops.environments.distributions import direct_source, required_name
from abicheck_ops.environments.environment import Environment
from abicheck_ops.environments.installers import has_program
from abicheck_ops.environments.stack import Pin
from abicheck_ops.errors import InputError
from abicheck_ops.files.root import Root, relative_to
from abicheck_ops.packages.requirements import applicable, joined, parse_requirement
from abicheck_ops.phrases import series
from abicheck_ops.pins.reading import pins_for, read_locks
from abicheck_ops.solve.managers import FileEditor, Manager
from abicheck_ops.solve.plan import Move, Solution
from abicheck_ops.solve.problem import Problem
from abicheck_ops.versions import allows, normalise, overlap, spelled

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


class Section(NamedTuple):
    """One list of requirements in pyproject.toml. The main one has neither a kind nor a name."""

    kind: str = ""  # `extra` or `group`
    name: str = ""
    member: str = ""  # of a workspace, if the list is in that one's pyproject.toml


_DEV = Section("group", "dev")


class Project(Manager):
    """`folder` holds the project's pyproject.toml and its lock."""

    tool: str
    lock_name: str
    resolves = True
    knows_sources = True

    def __init__(self, problem: Problem, catalog: Catalog, root: Root, folder: str) -> None:
        super().__init__(problem, catalog)
        self._root = root
        self._folder = folder
        self._pythons: Sequence[SpecifierSet] = ()  # that the lock is for
        self._locked_indexes: dict[str, Sequence[str]] = {}
        self._index_names: dict[str, str] = {}  # that the project has given its indexes, by URL
        self._unchosen_extras: set[str] = set()
        self._folders = {"": folder}  # by the name of each member, if it is a workspace
        self._sections: dict[Section, dict[str, str]] = {}  # with their requirements, by name
        self._read_lock()
        for member in self._folders:
            self._read_project(member)
        self.projects = self._own_distributions()

    # Reading the project

    def _read_project(self, member: str) -> None:
        path = os.path.join(self._folders[member], "pyproject.toml")
        try:
            settings = tomllib.loads(self._root.read_text(path).removeprefix("\ufeff"))
            self._read_sections(settings, member)
            self._read_tool_settings(settings.get("tool", {}).get(self.tool, {}), member)
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            raise InputError(path, f"it is malformed: {error}") from error

    def _read_sections(self, settings: Any, member: str) -> None:
        if project := settings.get("project"):
            self._add_section(Section(member=member), project.get("dependencies", []))
            for name, lines in project.get("optional-dependencies", {}).items():
                self._add_section(Section("extra", name, member), lines)
        for name, lines in settings.get("dependency-groups", {}).items():
            self._add_section(Section("group", name, member), lines)

    def _add_section(self, section: Section, lines: Sequence[Any]) -> None:
        requirements = self._sections.setdefault(section, {})
        for line in lines:
            if isinstance(line, str):  # A group may also include another.
                requirements[required_name(line)] = line

    def _read_tool_settings(self, settings: Any, member: str) -> None:
        raise NotImplementedError

    def _read_lock(self) -> None:
        """Of the lock's sets of extras, takes the one that is most like the Stack."""
        problem, most_shared = self._problem, -1
        locks = read_locks(self._root, os.path.join(self._folder, self.lock_name))
        every_extra = {extra for extras in locks for extra in extras.split(",")}
        for extras, lock in locks.items():
            pins = pins_for(lock, problem.target)
            locked = {pin.name: pin.release for pin in pins if pin.release}
            shared = sum(problem.versions.get(name) == locked[name] for name in locked)
            if shared > most_shared:
                most_shared, self.locked, self._pythons = shared, locked, lock.pythons
                self._locked_indexes = {pin.name: pin.indexes for pin in pins}
                self._unchosen_extras = every_extra - set(extras.split(","))
            for name, folder in lock.members:
                self._folders[name] = os.path.join(self._folder, folder)

    def _own_distributions(self) -> list[str]:
        names = []
        for name, distribution in self._problem.distributions.items():
            source = None if name in self.locked else direct_source(distribution)
            folder = self._folders.get(name, self._folder)
            if source and source.path and self._root.is_same_file(source.path, folder):
                names.append(name)
        return names

    def can_lock(self, published: Published) -> bool:
        """The lock must hold for the oldest Python that the project admits, too."""
        if self.locked.get(published.name) == published.release:
            return True
        required = SpecifierSet(published.requires_python)
        return all(allows(required, python) for python in self._pythons_to_serve())

    def _pythons_to_serve(self) -> list[str]:
        return self._admitted_pythons()[:1]

    def _admitted_pythons(self) -> list[str]:
        """Returns the last patch of each Python that the lock is for, oldest first."""
        admitted = []
        for minor in range(6, 20):
            any_patch = SpecifierSet(f"==3.{minor}.*")
            if any(pythons and overlap(pythons, any_patch) for pythons in self._pythons):
                admitted.append(f"3.{minor}.99")
        return admitted

    # What must change

    def restores_lock(self, solutions: Sequence[Solution]) -> bool:
        return not self._additions(solutions) and not self._dropped(solutions)

    def _additions(self, solutions: Sequence[Solution]) -> dict[str, str]:
        """Returns the requirements that the project must be given, by name."""
        additions = {}
        new_indexes = self._new_indexes(solutions)
        for solution in solutions:
            changed = [solution.release] if solution.moves_framework else []
            changed += [choice.new for choice in solution.choices if choice.new]
            staying = [solution.release, *(choice.release for choice in solution.choices)]
            for release in filter(None, staying):
                locked = self.locked.get(release.name)
                is_new = release.version != locked.version if locked else release in changed
                is_new |= release.name in new_indexes
                if is_new and self._catalog.is_public(release.name):
                    # The project's own sources choose among a release's builds.
                    additions[release.name] = f"{release.name}=={release.public}"
        for name in self._pinned_by(additions, solutions):
            if not (self._sections_of(name) or name in new_indexes):
                del additions[name]
        bounds = joined(*(solution.bounds for solution in solutions))
        unmet = [name for name in bounds if not self._lock_meets(name, bounds[name])]
        if not additions and not unmet:
            return {}
        for solution in solutions:  # A requirement of the project's own may stand in the way.
            for name, versions in solution.displaced.items():
                if not overlap(self._declared(name), versions):
                    bounds = joined(bounds, {name: versions})
        for name, versions in bounds.items():
            if self._catalog.is_public(name):
                additions.setdefault(name, spelled(name, versions))
        return additions

    def _new_indexes(self, solutions: Sequence[Solution]) -> dict[str, str]:
        """Returns the index that each name must come from, where the lock has it from another."""
        indexes = {}
        for solution in solutions:
            names = [choice.member.name for choice in solution.choices if choice.index_url]
            if solution.index_url and solution.moves_framework:
                names.append(solution.build.name)
            variants = self._catalog.variants(solution.group.framework)
            label = variants.label_at(solution.index_url)
            for name in names:
                locked = self.locked.get(name)
                labels = [*map(variants.label_at, self._locked_indexes.get(name, ()))]
                if label not in (*labels, locked and locked.label):
                    indexes[name] = solution.index_url
        return indexes

    def _name_for(self, index: str) -> str:
        return self._index_names.get(index, f"pytorch-{index.rpartition('/')[2]}")

    def _pinned_by(self, additions: Collection[str], solutions: Sequence[Solution]) -> set[str]:
        """Returns those of the additions that another one requires in one exact version."""
        pinned = set()
        for solution in solutions:
            for choice in solution.choices:
                if choice.published and choice.member.name in additions:
                    for name, versions in applicable(choice.requires, self._problem.target).items():
                        if Pin(name, versions).release and solution.choice_for(name):
                            pinned.add(name)
        return pinned.intersection(additions)

    def _lock_meets(self, name: str, versions: SpecifierSet) -> bool:
        present = self.locked.get(name) or self._problem.versions.get(name)
        return present is None or allows(versions, present.text)

    def _declared(self, name: str) -> SpecifierSet:
        for requirements in self._sections.values():
            if requirement := parse_requirement(requirements.get(name, "")):
                return requirement.specifier
        return SpecifierSet()

    def _dropped(self, solutions: Sequence[Solution]) -> list[str]:
        """Returns the requirements of the project's own that must go."""
        names = []
        for solution in solutions:
            names += solution.names_to(Move.REMOVE)
            names += set(solution.group.framework.catalogued) - {solution.build.name}
        return [name for name in names if name in self.locked and self._sections_of(name)]

    def _sections_of(self, name: str) -> list[Section]:
        sections = [section for section, lines in self._sections.items() if name in lines]
        return [section for section in sections if section.name not in self._unchosen_extras]

    def _by_section(self, requirements: Mapping[str, str]) -> dict[Section, list[str]]:
        """A requirement goes where the project has it now, with the same extras and marker."""
        by_section: dict[Section, list[str]] = {}
        for name, requirement in requirements.items():
            for section in self._sections_of(name) or [self._main_section()]:
                old = parse_requirement(self._sections.get(section, {}).get(name, ""))
                text = requirement
                if old and old.extras:
                    text = f"{name}[{','.join(sorted(old.extras))}]{text.removeprefix(name)}"
                if old and old.marker:
                    text += f"; {old.marker}"
                by_section.setdefault(section, []).append(text)
        return by_section

    def _by_index(self, solutions: Sequence[Solution]) -> dict[tuple[Section, str], list[str]]:
        """Returns the additions by their section, and by the index that they must now come from."""
        indexes = self._new_indexes(solutions)
        additions: dict[tuple[Section, str], list[str]] = {}
        for section, requirements in self._by_section(self._additions(solutions)).items():
            for requirement in requirements:
                index = indexes.get(required_name(requirement), "")
                additions.setdefault((section, index), []).append(requirement)
        return additions

    def _main_section(self) -> Section:
        """Returns the list for a new requirement. The root of a workspace may have none."""
        for section in self._sections:
            if not section.kind:
                return section
        return Section()

    def _installed_sections(self) -> list[Section]:
        """Returns the extras and groups that the environment has, and that a sync must keep."""
        installed, main = self._problem.distributions, self._sections.get(Section(), {})
        sections = []
        for section, requirements in self._sections.items():
            names = [name for name in requirements if name in self.locked and name not in main]
            is_installed = names and all(name in installed for name in names)
            if is_installed and section.name not in self._unchosen_extras and not section.member:
                sections.append(section)
        return sections

    def _has_drifted(self, solutions: Sequence[Solution]) -> bool:
        for solution in solutions:
            if solution.moves_framework or solution.displaced or solution.names_to(Move.INSTALL):
                return True
        return False

    # The steps

    def _installs_framework(self, solution: Solution) -> bool:
        return solution.moves_framework

    def _leaves_changes_to_user(self, solution: Solution) -> bool:
        return False

    def _splitting(self, solution: Solution) -> list[str]:
        return []  # These tools remove the old releases first.

    def _other_builds(self, solution: Solution) -> list[str]:
        return []

    def _removals(self, solution: Solution) -> list[str]:
        return super()._removals(solution) if self._problem.environment else []

    def instructions(self, solutions: Sequence[Solution], commands: Sequence[str]) -> list[str]:
        sentences = []
        additions = self._additions(solutions)
        if self.restores_lock(solutions) and self._has_drifted(solutions):
            sentences.append(f"The environment has drifted from {self.lock_name}, which is good.")
        lead_in = self._lead_in(solutions)
        if overridden := [name for name in additions if name in self.overridden]:
            lead_in = (
                f"First change the project's override of {series(overridden)} to match, or these "
                f"commands will fix nothing. Then {lead_in[0].lower()}{lead_in[1:]}"
            )
        return [*sentences, lead_in] if commands else sentences

    def _line(self, option: str, *words: str) -> str:
        """`option` is the tool's way to name a project that is not the working directory."""
        is_here = self._root.is_same_file(self._folder, self._root.absolute("."))
        aim = [] if is_here else [option, self._folder]
        return shlex.join([self.tool, *aim, *words])


class UvProject(Project):
    tool = "uv"
    lock_name = "uv.lock"

    def instructions(self, solutions: Sequence[Solution], commands: Sequence[str]) -> list[str]:
        """`uv add` has no option that keeps an index to the packages that it adds."""
        sentences = []
        for index in sorted(set(self._new_indexes(solutions).values()) - self._index_names.keys()):
            sentences.append(
                f"Afterwards give the index {self._name_for(index)} `explicit = true` in "
                "pyproject.toml, or uv will look there first for every package."
            )
        return [*sentences, *super().instructions(solutions, commands)]

    def _read_tool_settings(self, settings: Any, member: str) -> None:
        if lines := settings.get("dev-dependencies"):
            self._add_section(_DEV._replace(member=member), lines)
        for index in settings.get("index", []):
            if "name" in index:
                self._index_names[str(index.get("url")).rstrip("/")] = str(index["name"])
        if not member:  # uv heeds these only at the root of a workspace.
            self.overridden = set(map(required_name, settings.get("override-dependencies", [])))
            constraints = settings.get("constraint-dependencies", [])
            self.constraints = applicable(constraints, self._problem.target)

    def _installs(self, solutions: Sequence[Solution]) -> list[str]:
        edits = []
        dropped = self._dropped(solutions)
        for section, names in self._by_section(dict(zip(dropped, dropped))).items():
            option = self._option(section, "--optional")
            edits.append(["remove", *option, *map(required_name, names)])
        for (section, index), requirements in self._by_index(solutions).items():
            source = ["--index", f"{self._name_for(index)}={index}"] if index else []
            edits.append(["add", *self._option(section, "--optional"), *source, *requirements])
        if not edits and not self._has_drifted(solutions):
            return []
        # Only the last edit locks, since the project may have no solution before it.
        for edit in edits[:-1]:
            edit.insert(1, "--frozen")
        sync = ["sync", *self._sync_options()]
        # An edit syncs too, but only the default groups of the one project that it changes.
        if edits and len(sync) == 1 and "--package" not in edits[-1]:
            return [self._line("--project", *words) for words in edits]
        if edits:
            edits[-1].insert(1, "--no-sync")
        if edits or self._has_additions_by_hand():
            sync.append("--inexact")
        return [self._line("--project", *words) for words in (*edits, sync)]

    def _sync_options(self) -> list[str]:
        """Returns the options that keep the extras and groups as they are in the environment."""
        options = []
        for section in self._installed_sections():
            if section != _DEV:  # That one is synced anyway.
                options += self._option(section, "--extra")
        for_development = self._sections.get(_DEV, {}).keys() & self.locked.keys()
        has_dev = for_development <= self._problem.distributions.keys()
        if self._problem.environment and not has_dev:
            options.append("--no-dev")
        return options

    def _has_additions_by_hand(self) -> bool:
        """Whether someone installed a distribution that the lock lacks, and for its own sake.

        A plain `uv sync` would remove it.
        """
        distributions = self._problem.distributions
        accounted_for = {*self.locked, *self.projects, "pip", "setuptools", "wheel"}
        for distribution in distributions.values():
            accounted_for.update(map(required_name, distribution.requirements))
        for name in distributions.keys() - accounted_for:
            if self._catalog.framework_named(name) is None:
                return True
        return False

    def _option(self, section: Section, for_extra: str) -> list[str]:
        options = ["--package", section.member] if section.member else []
        if section.kind:
            options += [for_extra if section.kind == "extra" else "--group", section.name]
        return options


class PoetryProject(Project):
    tool = "poetry"
    lock_name = "poetry.lock"

    def _read_tool_settings(self, settings: Any, member: str) -> None:
        self._optional_groups = set()
        self._sources = {}  # the name of the index, for each requirement that has one of its own
        for source in settings.get("source", []):
            self._index_names[str(source.get("url")).rstrip("/")] = str(source.get("name"))
        tables = {Section(): settings.get("dependencies", {})}
        for name, group in settings.get("group", {}).items():
            tables[Section("group", name)] = group.get("dependencies", {})
            if group.get("optional"):
                self._optional_groups.add(name)
        for section, table in tables.items():
            for name, constraint in table.items():
                if isinstance(constraint, dict) and "source" in constraint:
                    self._sources[normalise(name)] = str(constraint["source"])
                is_listed = bool(self._sections_of(normalise(name))) and section == Section()
                if name != "python" and not is_listed:
                    line = _as_requirement(normalise(name), constraint)
                    self._sections.setdefault(section, {})[normalise(name)] = line

    def _sections_of(self, name: str) -> list[Section]:
        return [section for section, lines in self._sections.items() if name in lines]

    def _pythons_to_serve(self) -> list[str]:
        """Poetry heeds upper bounds too. A project with none can lock few frameworks anyway."""
        admitted = self._admitted_pythons()
        return admitted[:1] if "3.19.99" in admitted else admitted

    def _installs(self, solutions: Sequence[Solution]) -> list[str]:
        # One `poetry add` has one section and one source, and forgets any source that it lacks.
        additions: dict[tuple[Section, str], list[str]] = {}
        lines = []
        for (section, index), requirements in self._by_index(solutions).items():
            adding = ["source", "add", "--priority", "explicit", self._name_for(index), index]
            if index and index not in self._index_names and adding not in lines:
                lines.append(adding)
            for requirement in requirements:
                source = self._sources.get(required_name(requirement), "")
                source = self._name_for(index) if index else source
                additions.setdefault((section, source), []).append(requirement)
        dropped = self._dropped(solutions)
        removals = self._by_section(dict(zip(dropped, dropped)))
        # Each must find a solution, so what a later one changes is taken out first.
        for (section, _), requirements in list(additions.items())[1:]:
            for requirement in requirements:
                if required_name(requirement) in self._sections.get(section, ()):
                    removals.setdefault(section, []).append(requirement)
        for section, requirements in removals.items():
            group = ["--group", section.name] if section.kind == "group" else []
            lines.append(["remove", "--lock", *group, *map(required_name, requirements)])
        for (section, source), requirements in additions.items():
            add = ["add", "--source", source] if source else ["add"]
            if section.kind:
                add += ["--optional" if section.kind == "extra" else "--group", section.name]
            lines.append([*add, *requirements])
        options = self._install_options()  # `poetry add` installs none of those.
        if self._has_drifted(solutions) and (options or not additions):
            lines.append(["install", "--no-root", *options])
        return [self._line("--directory", *words) for words in lines]

    def _install_options(self) -> list[str]:
        """Returns the options for the extras and the optional groups that the environment has."""
        options = []
        for section in self._installed_sections():
            if section.kind == "extra":
                options += ["--extras", section.name]
            elif section.name in self._optional_groups:
                options += ["--with", section.name]
        return options


def _as_requirement(name: str, constraint: Any) -> str:
    """Turns an entry of Poetry's own tables into a requirement, as far as that is plain."""
    table = constraint if isinstance(constraint, dict) else {"version": constraint}
    extras = f"[{','.join(table['extras'])}]" if table.get("extras") else ""
    version = str(table.get("version", ""))
    if re.match(r"[\^~]?\d", version):  # Any of these may rule out the version that a plan needs.
        version = f"=={version.lstrip('^~')}"
    marker = f"; {table['markers']}" if table.get("markers") else ""
    try:
        return f"{name}{extras}{SpecifierSet(version)}{marker}"
    except InvalidSpecifier:
        return name + extras + marker


def manager_for(problem: Problem, catalog: Catalog) -> Manager:
    file, environment = problem.stack.pins_file, problem.environment
    root = (environment or problem.stack.environment).root
    caveats = []
    for kind in (UvProject, PoetryProject):
        if file and os.path.basename(file.path) == kind.lock_name:
            folders = [os.path.dirname(root.absolute(file.path))]
        elif environment and not file:
            folders = list(_project_folders(environment, kind.tool))
        else:
            continue
        for folder in folders:
            paths = (os.path.join(folder, name) for name in ("pyproject.toml", kind.lock_name))
            if all(map(root.is_file, paths)) and problem.target.python:
                try:
                    return kind(problem, catalog, root, folder)
                except InputError as error:  # The plan itself is as good as ever.
                    caveats.append(f"The next run of {kind.tool} may undo this, since {error}.")
    manager = FileEditor(problem, catalog, file) if file else Manager(problem, catalog)
    manager.caveats = caveats
    return manager


def _project_folders(environment: Environment, tool: str) -> Iterator[str]:
    """Yields each folder whose project, if the tool has one there, uses this environment."""
    root, prefix = environment.root, environment.prefix
    if prefix is None or (root.is_mounted and not has_program(environment, tool)):
        return
    installers: set[str] = set()
    for folder in environment.site_folders:
        for distribution in environment.site(folder).distributions:
            installers.add(distribution.installer.lower())
    if not any(installer.startswith(tool) for installer in installers):
        return
    if os.path.basename(prefix) == ".venv":
        yield os.path.dirname(prefix)
    folders = [root.absolute("."), *environment.folders]  # An editable install is on the path.
    for folder in folders:
        while folder != "/":
            if _names_environment(folder, environment, tool):
                yield folder
            folder = os.path.dirname(folder)


def _names_environment(folder: str, environment: Environment, tool: str) -> bool:
    """Whether the project in a folder keeps this environment somewhere else than in `.venv`."""
    root, prefix = environment.root, environment.prefix or "/"
    if tool == "uv":
        named = root.variables.get("UV_PROJECT_ENVIRONMENT")
        is_working_in_it = relative_to(f"{root.absolute('.')}/", folder) is not None
        if not named or not is_working_in_it:
            return False
        return root.is_same_file(os.path.join(folder, named), prefix)
    # Poetry names an environment for the project's path.
    digest = hashlib.sha256(os.fsencode(root.real_path(folder))).digest()
    return f"-{base64.urlsafe_b64encode(digest).decode()[:8]}-py" in os.path.basename(prefix)
