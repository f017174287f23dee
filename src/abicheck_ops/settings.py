"""`[tool.abicheck]`, from the nearest pyproject.toml."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from abicheck_ops.errors import UsageError
from abicheck_ops.files.root import Root
from abicheck_ops.findings.families import Ignore, parse_ignore
from abicheck_ops.gpu.hardware import Hardware, parse_hardware
from abicheck_ops.phrases import series, suggest
from abicheck_ops.result import FAIL_ON, FailOn

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_KEYS = ("against", "catalog", "driver", "fail-on", "fetch", "gpu", "ignore")


class Settings(NamedTuple):
    against: tuple[str, ...] = ()
    fail_on: FailOn = "error"
    ignore: tuple[Ignore, ...] = ()
    gpus: tuple[str, ...] = ()
    driver: str | None = None
    fetches: bool = False
    catalogs: tuple[str, ...] = ()

    def hardware(self, gpus: Sequence[str], driver: str | None) -> Hardware:
        """Returns the GPUs and the driver to check for. Each option replaces its setting."""
        return parse_hardware(gpus or self.gpus, self.driver if driver is None else driver)


def read_settings(root: Root) -> Settings:
    try:
        folder = os.getcwd()
    except OSError as error:
        raise UsageError(f"the working directory cannot be read: {error.strerror}") from error
    while not root.is_file(path := os.path.join(folder, "pyproject.toml")):
        if folder == "/":
            return Settings()
        folder = os.path.dirname(folder)
    try:
        with root.open(path) as file:
            tools = tomllib.loads(file.read().decode("utf-8-sig")).get("tool", {})
        return _parse(tools.get("abicheck", {}) if isinstance(tools, dict) else {}, root, folder)
    except UnicodeDecodeError as error:
        raise UsageError(f"{path}: it is not UTF-8, as TOML must be") from error
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from error
    except UsageError as error:
        raise UsageError(f"{path}: in [tool.abicheck], {error}") from error
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path}: it is not valid TOML: {error}") from error


def _parse(table: Any, root: Root, folder: str) -> Settings:
    if not isinstance(table, dict):
        raise UsageError("the settings must be a table")
    for key in table:
        if key not in _KEYS:
            hint = suggest(key, _KEYS)
            raise UsageError(f"unknown setting {key!r}{hint}; it takes {series(_KEYS, len(_KEYS))}")
    fail_on = table.get("fail-on", "error")
    if fail_on not in FAIL_ON:
        raise UsageError(f"fail-on is {fail_on!r}, not {series(FAIL_ON, last='or')}")
    against = []
    for host in _strings(table, "against"):
        beside = os.path.join(folder, host)  # A path is relative to the file that gives it.
        against.append(beside if root.exists(beside) else host)
    listed = table.get("gpu", [])
    if not isinstance(listed, list):
        listed = [listed]
    # TOML makes numbers of `gpu = 9.0` and `driver = 535`.
    gpus = tuple(map(str, listed))
    driver = str(table["driver"]) if "driver" in table else None
    parse_hardware([gpu for gpu in gpus if gpu != "auto"], driver)
    ignore = tuple(map(parse_ignore, _strings(table, "ignore")))
    fetches = table.get("fetch", False)
    if not isinstance(fetches, bool):
        raise UsageError("fetch must be true or false")
    catalogs = tuple(os.path.join(folder, path) for path in _strings(table, "catalog"))
    return Settings(tuple(against), fail_on, ignore, gpus, driver, fetches, catalogs)


def _strings(table: dict[str, Any], key: str) -> list[str]:
    value = table.get(key, [])
    values = [value] if isinstance(value, str) else value
    if not isinstance(values, list) or not all(isinstance(item, str) and item for item in values):
        raise UsageError(f"{key} must be a string or a list of strings")
    return values
