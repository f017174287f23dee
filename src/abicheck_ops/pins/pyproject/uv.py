"""Reads `[tool.uv]`: the indexes, the sources, the conflicts and what binds the resolution."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet

from abicheck_ops.environments.stack import PYPI, Command, Pin, Place
from abicheck_ops.pins.document import Document
from abicheck_ops.pins.extras import EXTRA, GROUP, Option
from abicheck_ops.pins.lock import index_list, links_on_disk, wheel_on_disk
from abicheck_ops.pins.pyproject.project import Binding, Entry, Project
from abicheck_ops.pins.pyproject.standard import entries_in, parse_entry, read_list
from abicheck_ops.versions import normalise

_UV = ("tool", "uv")


def read_uv_settings(document: Document, project: Project) -> None:
    settings = document.table(*_UV)
    project.how_to_change = "Edit the lines to match, then run `uv lock`."
    if "dev-dependencies" in settings:
        read_list(document, project, Option(GROUP, "dev"), *_UV, "dev-dependencies")
    project.constraints += entries_in(document, *_UV, "constraint-dependencies")
    for item, place in document.strings(*_UV, "override-dependencies"):
        if not isinstance(item, dict):  # A table overrides only what one package requires.
            project.overrides.append(parse_entry(item, place))
    with document.reading(*_UV, "no-binary-package"):
        project.built = set(map(normalise, document.array(*_UV, "no-binary-package")))
    with document.reading(*_UV, "environments"):
        environments = settings.get("environments", [])
        if isinstance(environments, str):
            environments = [environments]
        project.environments = [str(Marker(text)) for text in environments]
    with document.reading(*_UV, "conflicts"):
        for conflict in document.array(*_UV, "conflicts"):
            project.conflicts.append(_own_options(conflict, project.name))
    with document.reading(*_UV, "index"):
        project.command = _command(document)
        urls = _named_indexes(document)
    if not settings.get("no-sources"):
        for name in document.table(*_UV, "sources"):
            project.bindings += _bindings(document, name, urls)


def _own_options(conflict: Any, project_name: str) -> list[Option]:
    """Returns the project's side of a conflict, which may involve others of its workspace."""
    options = []
    for item in conflict:
        option = _option_in(item)
        if option and normalise(item.get("package", project_name)) == project_name:
            options.append(option)
    return options


def _option_in(table: Any) -> Option | None:
    for kind in (EXTRA, GROUP):
        if kind in table:
            return Option(kind, normalise(table[kind]))
    return None


def _command(document: Document) -> Command:
    """uv tries the indexes in order, and the default one last. An explicit one is not tried."""
    settings = document.table(*_UV)
    default = [settings.get("index-url", PYPI)]
    others, flat = [], []
    for index in document.array(*_UV, "index"):
        if index.get("format") == "flat":
            flat.append(_url_of(index, document))
        if index.get("default"):
            default = [] if index.get("explicit") else [_url_of(index, document)]
        elif not index.get("explicit"):
            others.append(_url_of(index, document))
    links = [links_on_disk(url, document.folder) for url in document.array(*_UV, "find-links")]
    urls = list(links)
    if not settings.get("no-index"):
        urls += [*others, *document.array(*_UV, "extra-index-url"), *default]
    pools_them = settings.get("index-strategy") == "unsafe-best-match"
    return Command(indexes=index_list(urls), first_index_wins=not pools_them, links=(*links, *flat))


def _url_of(index: Any, document: Document) -> str:
    url: str = index["url"]
    return links_on_disk(url, document.folder) if index.get("format") == "flat" else url


def _named_indexes(document: Document) -> dict[str, str]:
    urls: dict[str, str] = {}
    for index in document.array(*_UV, "index"):
        if "name" in index:
            urls.setdefault(index["name"], _url_of(index, document))
    return urls


def _bindings(document: Document, name: str, urls: Mapping[str, str]) -> list[Binding]:
    sources = document.table(*_UV, "sources")[name]
    if not isinstance(sources, list):
        sources = [sources]
    bindings = []
    with document.reading(*_UV, "sources", name) as place:
        for source in sources:
            marker = str(Marker(source["marker"])) if "marker" in source else ""
            entry = Entry(Pin(normalise(name), SpecifierSet(), place), marker)
            if "index" not in source:
                pin = entry.pin._replace(url=_location(source, place, document.folder))
                entry = entry._replace(pin=pin)
            elif source["index"] in urls:
                pin = entry.pin._replace(indexes=index_list([urls[source["index"]]]))
                entry = entry._replace(pin=pin, has_own_index=True)
            else:
                raise place.error(f"no [[tool.uv.index]] has the name {source['index']!r}")
            bindings.append(Binding(entry, _option_in(source)))
    return bindings


def _location(source: Any, place: Place, folder: str) -> str | None:
    if "git" in source:
        return "git+" + str(source["git"]).removeprefix("git+")
    if "workspace" in source:
        return "the workspace" if source["workspace"] else None
    for key in ("url", "path"):
        if key in source:
            return wheel_on_disk(source[key], folder)
    raise place.error("a source must have an index, a url, a path, git or workspace")
