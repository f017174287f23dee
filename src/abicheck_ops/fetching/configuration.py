"""Where pip and uv are told to look for packages, and how they are told to connect.

Each tool's settings are first read by its own rules, and then the two are merged. A variable
outranks a file. Within one rank, the tool that manages the project wins.

Any value may hold a password, so an error names a setting or a line and never quotes it.
"""

from __future__ import annotations

import configparser
import math
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from abicheck_ops.errors import InputError
from abicheck_ops.files.root import Root

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


class Configuration(NamedTuple):
    index_url: str = ""  # empty for PyPI
    extra_index_urls: Sequence[str] = ()
    find_links: Sequence[str] = ()
    no_index: bool = False
    first_index_wins: bool = False  # as with uv
    certificates: str = ""  # the path of a bundle of authorities, in place of the usual ones
    client_certificate: str = ""
    trusted_hosts: Sequence[str] = ()  # each `host` or `host:port` whose certificate is not checked
    proxy: str = ""  # besides what HTTPS_PROXY and its like say
    timeout: float = 30.0  # seconds of silence
    retries: int = 3
    # A user and a password for each index URL that has them in a variable, and not in the URL.
    credentials: Mapping[str, tuple[str, str]] = {}


_Settings = dict[str, Any]  # the fields of a Configuration that one source gives

_TRUE = ("1", "y", "yes", "t", "true", "on")
_FALSE = ("0", "n", "no", "f", "false", "off")


def read_configuration(root: Root, project: str) -> Configuration:
    """`project` is the folder of the inspected file, or the working directory."""
    project = root.absolute(project)
    uses_uv = root.is_file(f"{project}/uv.lock") or root.is_file(f"{project}/uv.toml")
    pip_files, pip_variables = _pip_files(root), _pip_variables(root)
    in_files, in_variables = _uv_files(root, project), _uv_variables(root)
    uv_files = _uv_settings(in_files)
    # uv adds the lists in its variables to those in its files. pip replaces them.
    uv_whole = _uv_settings([in_variables, *in_files])
    uv_variables = {name: uv_whole[name] for name in _uv_settings([in_variables])}
    if uses_uv:
        settings = {**pip_files, **uv_files, **pip_variables, **uv_variables}
    else:
        settings = {**uv_files, **pip_files, **uv_variables, **pip_variables}

    extras = settings.get("extra_index_urls", ())
    are_from_uv = bool(extras) and extras == uv_whole.get("extra_index_urls")
    settings.setdefault("first_index_wins", uses_uv or are_from_uv)
    if settings.get("index_url", "") is None:
        # PyPI has been turned off, so the index that is tried last takes its place.
        settings["index_url"] = extras[-1] if extras else ""
        settings["extra_index_urls"] = extras[:-1]
        if not extras:
            settings["no_index"] = True
    settings["credentials"] = _credentials(root, project, [in_variables, *in_files])
    return Configuration(**settings)


# Values and folders


def _switch(text: str, origin: str, name: str) -> bool:
    if text.lower() not in (*_TRUE, *_FALSE):
        raise InputError(origin, f"{name} must be true or false")
    return text.lower() in _TRUE


def _seconds(text: str, origin: str, name: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise InputError(origin, f"{name} must be a number of seconds above zero")
    return seconds


def _count(text: str, origin: str, name: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text.strip()):
        raise InputError(origin, f"{name} must be a whole number, zero or more")
    return int(text)


def _with_home(root: Root, path: str) -> str:
    home = root.variables.get("HOME")
    if home and path.startswith("~/"):
        return os.path.join(home, path[2:])
    return path


def _system_folders(root: Root) -> list[str]:
    listed = root.variables.get("XDG_CONFIG_DIRS") or "/etc/xdg"
    return [folder for folder in listed.split(":") if folder]


def _user_folder(root: Root) -> str:
    return root.variables.get("XDG_CONFIG_HOME") or _with_home(root, "~/.config")


# pip

_PIP_FIELDS = {
    "index-url": "index_url",
    "pypi-url": "index_url",
    "extra-index-url": "extra_index_urls",
    "find-links": "find_links",
    "no-index": "no_index",
    "cert": "certificates",
    "client-cert": "client_certificate",
    "trusted-host": "trusted_hosts",
    "proxy": "proxy",
    "timeout": "timeout",
    "default-timeout": "timeout",
    "retries": "retries",
}


def _pip_paths(root: Root) -> list[str]:
    """Returns the files that pip reads. A later one overrides an earlier one."""
    named = root.variables.get("PIP_CONFIG_FILE", "")
    if named == os.devnull:
        return []
    paths = [f"{folder}/pip/pip.conf" for folder in _system_folders(root)]
    paths.append("/etc/pip.conf")
    if not root.exists(named):
        paths += [_with_home(root, "~/.pip/pip.conf"), f"{_user_folder(root)}/pip/pip.conf"]
    if active := root.variables.get("VIRTUAL_ENV") or root.variables.get("CONDA_PREFIX"):
        paths.append(f"{active}/pip.conf")
    if named:
        paths.append(named)
    return paths


def _pip_files(root: Root) -> _Settings:
    """pip merges the files first, so `[install]` in any of them beats `[global]` in all."""
    sections: dict[str, dict[str, tuple[str, str]]] = {"global": {}, "install": {}}
    for path in _pip_paths(root):
        parser = _parse_ini(root, path)
        for section, options in sections.items():
            if parser.has_section(section):
                for name, text in parser.items(section):
                    options[_pip_option(name)] = (text, path)
    settings: _Settings = {}
    for options in sections.values():
        for option, (text, path) in options.items():
            settings.update(_pip_setting(root, option, text, path))
    return settings


def _pip_variables(root: Root) -> _Settings:
    settings: _Settings = {}
    for name, text in root.variables.items():
        if name.startswith("PIP_"):
            option = _pip_option(name.removeprefix("PIP_"))
            settings.update(_pip_setting(root, option, text, f"${name}"))
    return settings


def _pip_option(name: str) -> str:
    return name.lower().replace("_", "-").removeprefix("--")


def _pip_setting(root: Root, option: str, text: str, origin: str) -> _Settings:
    """Returns the field that an option gives, if any. pip ignores an empty value."""
    field = _PIP_FIELDS.get(option)
    if field is None or not text:
        return {}
    if field in ("extra_index_urls", "find_links", "trusted_hosts"):
        return {field: tuple(_with_home(root, word) for word in text.split())}
    if field == "no_index":
        return {field: _switch(text, origin, option)}
    if field == "timeout":
        return {field: _seconds(text, origin, option)}
    if field == "retries":
        return {field: _count(text, origin, option)}
    return {field: _with_home(root, text)}


def _parse_ini(root: Root, path: str) -> configparser.RawConfigParser:
    """configparser's own errors quote the line, so they are neither shown nor chained."""
    parser = configparser.RawConfigParser()
    try:
        parser.read_string(root.read_text(path))
    except configparser.MissingSectionHeaderError as error:
        cause = f"line {error.lineno}: a section, such as [global], must come first"
    except configparser.ParsingError as error:
        cause = f"line {error.errors[0][0]}: it is neither a section nor a setting"
    except configparser.DuplicateSectionError as error:
        cause = f"line {error.lineno}: it repeats an earlier section"
    except configparser.DuplicateOptionError as error:
        cause = f"line {error.lineno}: it repeats an earlier setting"
    else:
        return parser
    raise InputError(path, cause)


# uv

_FIRST_INDEX_WINS = {"first-index": True, "unsafe-first-match": True, "unsafe-best-match": False}
_KINDS = {str: "a string", bool: "true or false", list: "an array", dict: "a table"}


class _Table(NamedTuple):
    """A table of a TOML file. It blames the file for a value of the wrong kind."""

    path: str
    values: Mapping[str, Any]

    def get(self, key: str, kind: type) -> Any:
        """Returns the value of a key or, if there is none, an empty one of its kind."""
        value = self.values.get(key, kind())
        if not isinstance(value, kind):
            raise InputError(self.path, f"{key} must be {_KINDS[kind]}")
        return value

    def array(self, key: str, kind: type) -> list[Any]:
        items: list[Any] = self.get(key, list)
        for item in items:
            if not isinstance(item, kind):
                raise InputError(self.path, f"each item of {key} must be {_KINDS[kind]}")
        return items

    def table(self, key: str) -> _Table:
        return _Table(self.path, self.get(key, dict))

    def tables(self, key: str) -> list[_Table]:
        return [_Table(self.path, values) for values in self.array(key, dict)]

    def located(self, url: str) -> str:
        """uv takes a relative path to start at the file that gives it."""
        if "://" in url or url.startswith("file:"):
            return url
        return os.path.normpath(os.path.join(os.path.dirname(self.path), url))


class _Index(NamedTuple):
    url: str
    name: str = ""
    is_default: bool = False
    is_explicit: bool = False
    is_flat: bool = False


class _UvSource(NamedTuple):
    """What one table, or all of the variables, tell uv."""

    indexes: Sequence[_Index]
    settings: _Settings  # all else


def _parse_toml(root: Root, path: str) -> _Table:
    """A file that is absent reads as an empty table."""
    try:
        return _Table(path, tomllib.loads(root.read_text(path)))
    except (ValueError, RecursionError) as error:
        # The parser quotes keys and characters, and a mistyped password may be taken for either.
        cause = re.sub(r""" ?\(?['"].*['"],?\)?""", "", str(error))
        raise InputError(path, f"it is not valid TOML: {cause}") from None


def _folders_from(folder: str) -> Iterator[str]:
    yield folder
    while folder != os.path.dirname(folder):
        folder = os.path.dirname(folder)
        yield folder


def _uv_tables(root: Root, project: str) -> list[_Table]:
    """Returns the top table of each file that uv reads, the strongest first."""
    if named := root.variables.get("UV_CONFIG_FILE"):
        if not root.exists(named):
            raise InputError(named, "UV_CONFIG_FILE names it, but there is no such file")
        return [_parse_toml(root, named)]
    if _is_set(root, "UV_NO_CONFIG"):
        return []
    tables = []
    for folder in _folders_from(project):
        path = os.path.join(folder, "uv.toml")
        if root.is_file(path):
            tables.append(_parse_toml(root, path))
            break
        tools = _tools_in(root, folder)
        if "uv" in tools.values:
            tables.append(tools.table("uv"))
            break
    tables.append(_parse_toml(root, f"{_user_folder(root)}/uv/uv.toml"))
    for folder in (*_system_folders(root), "/etc"):
        path = f"{folder}/uv/uv.toml"
        if root.is_file(path) and not _is_set(root, "UV_NO_SYSTEM_CONFIG"):
            tables.append(_parse_toml(root, path))
            break
    return tables


def _is_set(root: Root, name: str) -> bool:
    return _switch(root.variables.get(name) or "false", f"${name}", "it")


def _tools_in(root: Root, folder: str) -> _Table:
    return _parse_toml(root, os.path.join(folder, "pyproject.toml")).table("tool")


def _uv_files(root: Root, project: str) -> list[_UvSource]:
    """Returns the strongest first. `[pip]` in any file beats the top table of all."""
    tables = _uv_tables(root, project)
    for_pip = [table.table("pip") for table in tables]
    return [_uv_source(table) for table in (*for_pip, *tables)]


def _uv_source(table: _Table) -> _UvSource:
    indexes = _listed_indexes(table)
    for url in table.array("extra-index-url", str):
        indexes.append(_Index(table.located(url)))
    if url := table.get("index-url", str):
        indexes.append(_Index(table.located(url), is_default=True))
    settings: _Settings = {}
    if links := table.array("find-links", str):
        settings["find_links"] = tuple(map(table.located, links))
    if hosts := table.array("allow-insecure-host", str):
        settings["trusted_hosts"] = tuple(map(_host_of, hosts))
    if "no-index" in table.values:
        settings["no_index"] = table.get("no-index", bool)
    if strategy := table.get("index-strategy", str):
        settings["first_index_wins"] = _first_index_wins(strategy, table.path)
    return _UvSource(indexes, settings)


def _listed_indexes(table: _Table) -> list[_Index]:
    indexes = []
    for entry in table.tables("index"):
        if not entry.get("url", str):
            raise InputError(table.path, "an index has no url")
        index = _Index(
            table.located(entry.get("url", str)),
            entry.get("name", str),
            is_default=entry.get("default", bool),
            is_explicit=entry.get("explicit", bool),
            is_flat=entry.get("format", str) == "flat",
        )
        indexes.append(index)
    return indexes


def _uv_variables(root: Root) -> _UvSource:
    variables = root.variables
    indexes = []
    for name in ("UV_DEFAULT_INDEX", "UV_INDEX", "UV_EXTRA_INDEX_URL", "UV_INDEX_URL"):
        is_default = name in ("UV_DEFAULT_INDEX", "UV_INDEX_URL")
        for word in variables.get(name, "").split():
            if named := re.fullmatch(r"([\w.-]+)=(.+)", word):
                indexes.append(_Index(named[2], named[1], is_default))
            else:
                indexes.append(_Index(word, is_default=is_default))
    settings: _Settings = {}
    if links := variables.get("UV_FIND_LINKS"):
        settings["find_links"] = tuple(filter(None, map(str.strip, links.split(","))))
    if hosts := variables.get("UV_INSECURE_HOST"):
        settings["trusted_hosts"] = tuple(map(_host_of, hosts.split()))
    if strategy := variables.get("UV_INDEX_STRATEGY"):
        settings["first_index_wins"] = _first_index_wins(strategy, "$UV_INDEX_STRATEGY")
    if timeout := variables.get("UV_HTTP_TIMEOUT"):
        settings["timeout"] = _seconds(timeout, "$UV_HTTP_TIMEOUT", "it")
    if retries := variables.get("UV_HTTP_RETRIES"):
        settings["retries"] = _count(retries, "$UV_HTTP_RETRIES", "it")
    if path := variables.get("SSL_CERT_FILE"):
        settings["certificates"] = path
    if path := variables.get("SSL_CLIENT_CERT"):
        settings["client_certificate"] = path
    return _UvSource(indexes, settings)


def _host_of(text: str) -> str:
    """uv takes a whole URL, too, for an insecure host."""
    return text.rpartition("://")[2].partition("/")[0]


def _first_index_wins(strategy: str, origin: str) -> bool:
    if strategy not in _FIRST_INDEX_WINS:
        known = ", ".join(_FIRST_INDEX_WINS)
        raise InputError(origin, f"the index strategy must be one of {known}")
    return _FIRST_INDEX_WINS[strategy]


def _indexes_of(sources: Sequence[_UvSource]) -> Iterator[_Index]:
    """Of the indexes that share a name, only the first counts."""
    names = set()
    for source in sources:
        for index in source.indexes:
            if not index.name or index.name not in names:
                names.add(index.name)
                yield index


def _uv_settings(sources: Sequence[_UvSource]) -> _Settings:
    """Merges as uv does: the first value wins, and lists are joined.

    `index_url` is None if the default index is one that cannot be asked for any name.
    """
    parts = [source.settings for source in sources]
    for index in _indexes_of(sources):
        is_general = not (index.is_explicit or index.is_flat)
        if index.is_default:
            parts.append({"index_url": index.url if is_general else None})
        elif is_general:
            parts.append({"extra_index_urls": (index.url,)})
        if index.is_flat and not index.is_explicit:
            parts.append({"find_links": (index.url,)})
    settings: _Settings = {}
    for part in parts:
        for field, value in part.items():
            if isinstance(value, tuple):
                settings[field] = tuple(dict.fromkeys((*settings.get(field, ()), *value)))
            else:
                settings.setdefault(field, value)
    return settings


# Credentials


def _credentials(
    root: Root, project: str, sources: Sequence[_UvSource]
) -> dict[str, tuple[str, str]]:
    tools = _tools_in(root, project)
    # A project's packages may name its indexes even where uv takes no settings from that file.
    of_project = _UvSource(_listed_indexes(tools.table("uv")), {})
    named = []
    for index in _indexes_of([*sources, of_project]):
        named.append(("UV_INDEX", index.name, index.url))
    for source in tools.table("poetry").tables("source"):
        named.append(("POETRY_HTTP_BASIC", source.get("name", str), source.get("url", str)))
    credentials: dict[str, tuple[str, str]] = {}
    for prefix, name, url in named:
        spelled = re.sub("[^A-Z0-9]", "_", name.upper())
        user = root.variables.get(f"{prefix}_{spelled}_USERNAME", "")
        password = root.variables.get(f"{prefix}_{spelled}_PASSWORD", "")
        if name and url and (user or password):
            credentials.setdefault(url, (user, password))
    return credentials
