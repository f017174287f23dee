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

_KEYS = ("against", "driver", "fail-on", "gpu", "ignore")


class Settings(NamedTuple):
    against: tuple[str, ...] = ()
    fail_on: FailOn = "error"
    ignore: tuple[Ignore, ...] = ()
    gpus: tuple[str, ...] = ()
    driver: str | None = None

    def hardware(self, gpus: Sequence[str], driver: str | None) -> Hardware:
        """Each option replaces its setting."""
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
    # The reader of TOML takes 4 ms to import, and many runs have no file for it.
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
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
    for key in table.keys() - _KEYS:
        raise UsageError(
            f"unknown setting {key!r}{suggest(key, _KEYS)}; it takes {series(_KEYS, 5)}"
        )
    fail_on = table.get("fail-on", "error")
    if fail_on not in FAIL_ON:
        raise UsageError(f"fail-on is {fail_on!r}, not {series(FAIL_ON, last='or')}")
    # A path is relative to the file that gives it.
    against = (
        beside if root.exists(beside := os.path.join(folder, host)) else host
        for host in _strings(table, "against")
    )
    # TOML makes numbers of `gpu = 9.0` and `driver = 535`.
    listed = table.get("gpu", [])
    gpus = tuple(map(str, listed if isinstance(listed, list) else [listed]))
    driver = str(table["driver"]) if "driver" in table else None
    parse_hardware([gpu for gpu in gpus if gpu != "auto"], driver)
    ignore = tuple(map(parse_ignore, _strings(table, "ignore")))
    return Settings(tuple(against), fail_on, ignore, gpus, driver)


def _strings(table: dict[str, Any], key: str) -> list[str]:
    value = table.get(key, [])
    values = [value] if isinstance(value, str) else value
    if not isinstance(values, list) or not all(isinstance(item, str) and item for item in values):
        raise UsageError(f"{key} must be a string or a list of strings")
    return values
