"""Compares the types that a package's ops use, as its own release and as the host lay them out.

Its own release comes from its metadata or, failing that, from the catalog. The catalog is trusted
only if the installed libraries import no symbol that the published ones do not, since a build from
source is for whichever framework was there then. The host's layouts are known only if its name,
version and exports are those of one of PyPI's x86-64 builds.
"""

from __future__ import annotations

from abicheck_ops import _core
from abicheck_ops.abi.layouts import LayoutTable, Use, changes_to, uses_of
from abicheck_ops.catalog.catalog import ARCHITECTURES, Catalog
from abicheck_ops.files.architectures import architecture_name
from abicheck_ops.packages.library import PackageLibrary, not_defined_in
from abicheck_ops.packages.op_package import OpPackage
from abicheck_ops.trials.stand_ins import has_other_strings
from abicheck_ops.trials.trial import Load, OwnRelease, Trial
from abicheck_ops.versions import minor_numbers


def with_layouts(trial: Trial, catalog: Catalog) -> Trial:
    """Gives each load the changes to the types that it uses, since the release that it is for.

    A package on its own release costs one look at the catalog's index, and no more.
    """
    build, host = trial.build, trial.build.release.minor
    has_layouts = architecture_name(build.architecture) == ARCHITECTURES[0]
    if not (host and has_layouts and any(map(_uses_classes, trial.loads))):
        return trial
    if has_other_strings(trial):  # The catalog's layouts are those of PyPI's string ABI.
        return trial
    catalogued = _catalogued_minor(trial, catalog)
    if not trial.is_for_another_release and catalogued in (None, host):
        return trial
    table = catalog.layouts(trial.framework)
    built_for = _own_release(trial, catalogued, table, catalog)
    if built_for is None or host in built_for.minors:
        return trial
    if not table.minors.issuperset((host, *built_for.minors)) or not catalog.is_published(build):
        return trial
    loads = []
    for load in trial.loads:
        if _uses_classes(load):
            uses = _uses(load.library, trial.package, table)
            load = load._replace(changes=changes_to(uses, table, built_for.minors, host))
        loads.append(load)
    return trial._replace(loads=loads, own_release=built_for)


def _uses_classes(load: Load) -> bool:
    """Whether it is an op that will be loaded, and that does not keep to a stable C API."""
    return load.library.op_of is not None and load.will_be_used and load.imports_cxx


def _catalogued_minor(trial: Trial, catalog: Catalog) -> str | None:
    """Returns the minor release that the catalog says it was built for, unless it says itself."""
    if trial.claim.built_for:
        return None
    release, recorded = trial.package.release, trial.package.recorded
    if recorded:
        return recorded.built_with.get(trial.framework.key)
    if release is None or release.label or not catalog.knows(release.name):
        return None
    published = catalog.find(release, ARCHITECTURES[0])
    return published.built_with.get(trial.framework.key) if published else None


def _own_release(
    trial: Trial, catalogued: str | None, table: LayoutTable, catalog: Catalog
) -> OwnRelease | None:
    claim = trial.claim
    if claim.built_for:
        return OwnRelease(claim.built_for.minors)
    admitted = []
    if not claim.is_open_ended:
        admitted = [minor for minor in table.minors if claim.declares(f"{minor}.0")]
    if len(admitted) != 1 and catalogued and _is_as_published(trial.package, catalog):
        return OwnRelease([catalogued], is_from_catalog=True)
    return OwnRelease(sorted(admitted, key=minor_numbers)) if admitted else None


def _is_as_published(package: OpPackage, catalog: Catalog) -> bool:
    """Whether it is PyPI's build. One built from source is for whatever framework was installed."""
    if package.recorded:
        return True
    if package.release is None:
        return False
    release = catalog.find(package.release, ARCHITECTURES[0])
    assert release is not None
    if not release.has_recorded_ops:
        return False
    recorded = set()
    for library in catalog.op_records(release).wheel(release).libraries:
        for name, *_ in library.imports:
            recorded.add(name)
    return all(recorded.issuperset(library.imports) for library in package.libraries)


def _uses(library: PackageLibrary, package: OpPackage, table: LayoutTable) -> dict[str, set[Use]]:
    if library.file not in package.type_uses:
        package.type_uses[library.file] = _read_uses(library, package, table)
    return package.type_uses[library.file]


def _read_uses(
    library: PackageLibrary, package: OpPackage, table: LayoutTable
) -> dict[str, set[Use]]:
    module = library.opened
    assert isinstance(module, _core.ImportingModule)
    (imports,) = _core.imports_from([module], _core.NameFilter(table.namespaces, []))
    # A package may bring its own copy of what the framework bundles, such as RE2.
    others = [other for other in package.libraries if other is not library]
    names = [] if isinstance(imports, str) else not_defined_in(others, imports)
    uses = uses_of(names, module.base_classes())
    if library.op_of and library.op_of.kernel_keys:
        enum, registrar = library.op_of.kernel_keys
        if any(name.startswith(registrar) for name in names):
            uses.setdefault(enum, set()).add(Use.REGISTERS)
    return uses
