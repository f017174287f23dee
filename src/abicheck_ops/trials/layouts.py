"""Compares the types that a package's ops use, as its own release and as the host lay them out."""

from __future__ import annotations

from abicheck_ops import _core
from abicheck_ops.abi.layouts import LayoutTable, Use, changes_to, uses_of
from abicheck_ops.catalog.catalog import ARCHITECTURES, Catalog
from abicheck_ops.files.architectures import architecture_name
from abicheck_ops.packages.library import PackageLibrary, not_defined_in
from abicheck_ops.packages.op_package import OpPackage
from abicheck_ops.trials.trial import Load, OwnRelease, Trial
from abicheck_ops.versions import minor_numbers


def with_layouts(trial: Trial, catalog: Catalog) -> Trial:
    """A package on its own release costs one look at the catalog's index, and no more."""
    build, host = trial.build, trial.build.release.minor
    loading = [load for load in trial.loads if _uses_classes(load)]
    if not (loading and host) or architecture_name(build.architecture) != ARCHITECTURES[0]:
        return trial
    stated = trial.is_for_another_release
    catalogued = None if trial.claim.built_for else _catalogued_minor(trial, catalog)
    if not stated and catalogued in (None, host):
        return trial
    table = catalog.layouts(trial.framework)
    own = _own_release(trial, catalogued, table, catalog)
    if own is None or host in own.minors or not table.minors.issuperset((host, *own.minors)):
        return trial
    if not catalog.is_published(build):
        return trial
    changes = {
        load.library.file: changes_to(
            _uses(load.library, trial.package, table), table, own.minors, host
        )
        for load in loading
    }
    loads = [load._replace(changes=changes.get(load.library.file, ())) for load in trial.loads]
    return trial._replace(loads=loads, own_release=own)


def _uses_classes(load: Load) -> bool:
    """An op on a stable C API is safe on any release. A copy for another is never loaded."""
    is_loaded = load.library.op_of is not None and load.will_be_used
    return is_loaded and any(name.startswith("_Z") for name in load.library.imports)


def _catalogued_minor(trial: Trial, catalog: Catalog) -> str | None:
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
    is_open_ended = claim.is_open_ended
    admitted = [] if is_open_ended else [it for it in table.minors if claim.declares(f"{it}.0")]
    if len(admitted) != 1 and catalogued and _is_as_published(trial.package, catalog):
        return OwnRelease([catalogued], is_from_catalog=True)
    return OwnRelease(sorted(admitted, key=minor_numbers)) if admitted else None


def _is_as_published(package: OpPackage, catalog: Catalog) -> bool:
    """The same version, built here from source, is for whatever framework was installed."""
    if package.recorded or package.release is None:
        return bool(package.recorded)
    release = catalog.find(package.release, ARCHITECTURES[0])
    assert release is not None
    libraries = catalog.op_records(release.name).wheel(release).libraries
    recorded = {name for library in libraries for name, *_ in library.imports}
    return all(recorded.issuperset(library.imports) for library in package.libraries)


def _uses(library: PackageLibrary, package: OpPackage, table: LayoutTable) -> dict[str, set[Use]]:
    if library.file not in package.type_uses:
        module, keys = library.opened, library.op_of and library.op_of.kernel_keys
        assert isinstance(module, _core.ImportingModule)
        (imports,) = _core.imports_from([module], _core.NameFilter(table.namespaces, []))
        # A package may bring its own copy of what the framework bundles, such as RE2.
        others = [other for other in package.libraries if other is not library]
        names = [] if isinstance(imports, str) else not_defined_in(others, imports)
        uses = package.type_uses[library.file] = uses_of(names, module.base_classes())
        if keys and any(name.startswith(keys[1]) for name in names):
            uses.setdefault(keys[0], set()).add(Use.REGISTERS)
    return package.type_uses[library.file]
