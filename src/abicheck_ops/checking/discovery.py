"""Finds the op libraries among a target's files, by what they link and import."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from functools import cache

from abicheck_ops import _core
from abicheck_ops.checking.session import Session
from abicheck_ops.diagnose.evidence import Subject
from abicheck_ops.hosts.framework import Framework
from abicheck_ops.hosts.frameworks import FRAMEWORKS
from abicheck_ops.hosts.installed import InstalledHost
from abicheck_ops.inputs.files import relative_to
from abicheck_ops.inputs.owners import Owner, Owners
from abicheck_ops.inputs.targets import LibraryFile, Target
from abicheck_ops.result import Error

_Kind = _core.RefusalKind
_ANY_FRAMEWORK = _core.NameFilter(
    [home for each in FRAMEWORKS.values() for home in each.homes],
    [prefix for each in FRAMEWORKS.values() for prefix in each.c_prefixes],
)


def discover(
    target: Target, session: Session, everything: bool
) -> tuple[list[Subject], list[Error]]:
    """The libraries that get a verdict, and the files that could not be read at all."""
    own_folders = {
        os.path.join(host.site, name): host
        for host in session.hosts_in(target.environment)
        for folder in host.framework.folders
        for name in (folder, f"{folder}.libs")
    }
    parts = {file: _part_of(file, own_folders, session.owners) for file in target.files}
    files = [file for file in target.files if everything or file.named or not parts[file]]
    opened = session.machine.files.open_all([file.path for file in files])

    subjects, errors = [], []
    for file, each in zip(files, opened):
        if isinstance(each, _core.Refusal) and (cause := _unreadable(file, each)):
            errors.append(Error(file.shown, cause))
        else:
            owner = target.owner_of(file, session.owners)
            subjects.append(Subject(file, each, owner, part_of=parts[file]))
    packages: dict[Owner, list[Subject]] = {}
    for subject in _with_imports(subjects):
        packages.setdefault(subject.owner, []).append(subject)
    classified = (each for members in packages.values() for each in _classify(members))
    return [each for each in classified if everything or _is_of_interest(each)], errors


def _part_of(
    file: LibraryFile, own_folders: dict[str, InstalledHost], owners: Owners
) -> Framework | None:
    for folder, host in own_folders.items():
        if relative_to(file.path, folder):
            claiming = owners.site(file.root.folder).owners(file.inside)
            is_guest = claiming and not any(map(host.is_provided_by, claiming))
            return None if is_guest else host.framework
    return None


def _unreadable(file: LibraryFile, refusal: _core.Refusal) -> str | None:
    if refusal.kind in (_Kind.DENIED, _Kind.UNREADABLE):
        return f"cannot be read: {refusal.reason}"
    if refusal.kind == _Kind.ABSENT and not os.path.islink(file.path):
        return "it vanished during the check"
    return None


def _with_imports(subjects: list[Subject]) -> Iterator[Subject]:
    modules = {
        each.opened: None
        for each in subjects
        if isinstance(each.opened, _core.ElfModule) and not each.part_of
    }
    imports = dict(zip(modules, _core.imports_from(list(modules), _ANY_FRAMEWORK)))
    for subject in subjects:
        found = (
            imports.get(subject.opened, []) if isinstance(subject.opened, _core.ElfModule) else []
        )
        if isinstance(found, str):
            yield subject._replace(opened=_core.Refusal(_Kind.DAMAGED, found))
        else:
            yield subject._replace(imports=found) if found else subject


def _is_of_interest(subject: Subject) -> bool:
    """Op libraries, and files that cannot be read well enough to say that they are not."""
    return bool(subject.op_of or subject.file.named) or isinstance(subject.opened, _core.Refusal)


def _names(subject: Subject) -> set[str]:
    soname = subject.opened.soname if isinstance(subject.opened, _core.Module) else ""
    return {os.path.basename(subject.file.path), soname} - {""}


def _classify(members: list[Subject]) -> list[Subject]:
    """Marks the op libraries of one package."""
    needs = [m.opened.needed if isinstance(m.opened, _core.Module) else [] for m in members]
    members = [_directly(member, needed, members) for member, needed in zip(members, needs)]
    # Then those that reach the framework through another library of the package.
    frontier = [member for member in members if member.op_of]
    needers: dict[str, list[int]] = {}
    for place, needed in enumerate(needs if frontier else ()):
        for name in needed:
            needers.setdefault(os.path.basename(name), []).append(place)
    for reached in frontier:
        for place in (place for name in _names(reached) for place in needers.get(name, ())):
            member = members[place]
            gains_link = reached.links_framework and not member.links_framework
            if not member.part_of and (gains_link or not member.op_of):
                members[place] = member._replace(
                    op_of=member.op_of or reached.op_of,
                    links_framework=member.links_framework or reached.links_framework,
                )
                frontier.append(members[place])
    # A vendored library is judged through the one that needs it.
    return [
        each._replace(op_of=None, links_framework=False)
        if each.op_of and each.is_vendored and not each.file.named and _names(each) & needers.keys()
        else each
        for each in members
    ]


@cache
def _framework_named(library: str) -> Framework | None:
    """The framework that has a library of this name."""
    name = os.path.basename(library)
    return next((each for each in FRAMEWORKS.values() if each.libraries.fullmatch(name)), None)


def _directly(subject: Subject, needed: list[str], package: Sequence[Subject]) -> Subject:
    if subject.part_of:
        return subject
    folder, _, name = subject.file.path.rpartition("/")
    linked = list(map(_framework_named, needed))
    for framework in FRAMEWORKS.values():
        if _framework_named(name) is framework:  # A package's private copy is no op.
            return subject._replace(imports=())
        links = any(each is framework for each in linked)
        is_plugin = folder.rpartition("/")[2] == framework.plugin_folder
        imports = [each for each in subject.imports if each in framework.vocabulary]
        if imports and not links:
            imports = not_defined_in(package, imports)
        if links or is_plugin or imports:
            return subject._replace(
                op_of=framework, links_framework=links, imports=imports, is_plugin=is_plugin
            )
    return subject._replace(imports=()) if subject.imports else subject


def not_defined_in(package: Sequence[Subject], symbols: Sequence[str]) -> list[str]:
    """jaxlib, for one, has a `tsl` namespace of its own, and is no TensorFlow op."""
    modules = [each.opened for each in package if isinstance(each.opened, _core.Module)]
    try:
        places = _core.first_definers(modules, symbols)
    except _core.DamagedError:
        return list(symbols)  # Binding will meet the same damage, and name the file.
    return [symbol for symbol, place in zip(symbols, places) if place is None]


def brings_its_own_framework(subject: Subject) -> bool:
    """Whether its package ships every framework library that it needs."""
    if subject.op_of is None or not isinstance(subject.opened, _core.Module):
        return False
    needed = set(filter(subject.op_of.libraries.fullmatch, subject.opened.needed))
    return bool(needed) and needed <= subject.owner.shipped_libraries.keys()
