"""The public functions. Each does what its command does, but reads no pyproject.toml."""

from __future__ import annotations

import io
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Union

from abicheck_ops.catalog.catalog import ARCHITECTURES, Catalog
from abicheck_ops.check import VERIFY_TIMEOUT, Options, parse_python_version, run
from abicheck_ops.diagnose.ignore import parse_ignore
from abicheck_ops.errors import InputError, UsageError
from abicheck_ops.files.root import Root
from abicheck_ops.frameworks.supported import SUPPORTED
from abicheck_ops.gpu.hardware import parse_hardware
from abicheck_ops.report.masked_results import without_secrets
from abicheck_ops.result import Plans, Report
from abicheck_ops.trials.session import Session

if TYPE_CHECKING:
    from abicheck_ops.logs.result import Explanation

    Path = Union[str, os.PathLike[str]]


def check(
    *paths: Path | Iterable[Path],
    against: Path | Iterable[Path] = (),
    all: bool = False,
    ignore: str | Iterable[str] = (),
    require_ops: bool = False,
    verify: bool = False,
    python_version: str | None = None,
    arch: str | None = None,
    root: Path | None = None,
    gpu: str | Iterable[str] = (),
    driver: str | int | None = None,
) -> Report:
    """Checks the paths or, with none, the active environment.

    An input that cannot be checked goes into the report's `errors`; only a bad option raises
    UsageError.
    """
    options = _options(ignore, python_version, arch, root, gpu, driver)._replace(
        against=_strings(against),
        every_library=all,
        require_ops=require_ops,
        verify_timeout=VERIFY_TIMEOUT if verify else None,
        always_plans=True,
        device_code=True,
    )
    return _run(paths, options)


def plan(
    *paths: Path | Iterable[Path],
    to: str | Iterable[str] = (),
    keep: str | Iterable[str] = (),
    ignore: str | Iterable[str] = (),
    python_version: str | None = None,
    arch: str | None = None,
    root: Path | None = None,
    gpu: str | Iterable[str] = (),
    driver: str | int | None = None,
) -> Plans:
    """Finds the versions that work together, and changes nothing. Errors are as for `check`."""
    from abicheck_ops.plans.planning import parse_wishes  # With packaging's parsers, 40 ms.

    options = _options(ignore, python_version, arch, root, gpu, driver)
    report = _run(paths, options._replace(wishes=parse_wishes(_strings(to), _strings(keep))))
    return Plans(report.schema_version, report.errors, report.plans)


def explain(path: Path | None = None, *, text: str | None = None) -> Explanation:
    """Explains the failures in a log file or a text. A file that is no log raises UsageError."""
    from abicheck_ops.logs import explanation, scanner  # Likewise.

    if (path is None) == (text is None):
        raise UsageError("give either the path of a log, or its text")
    catalog, name = Catalog(SUPPORTED), "the text" if path is None else os.fspath(path)
    try:
        with (
            Root().open(name) if text is None else io.BytesIO(text.encode(errors="replace")) as log
        ):
            found = explanation.explain(scanner.scan(log, name, catalog), catalog)
    except (InputError, OSError) as error:
        cause = error.message if isinstance(error, InputError) else error.strerror
        raise UsageError(f"{name}: {cause}") from None  # The cause would show the name unmasked.
    return without_secrets(found.public)


def _options(
    ignore: str | Iterable[str],
    python_version: str | None,
    arch: str | None,
    root: Path | None,
    gpu: str | Iterable[str],
    driver: str | int | None,
) -> Options:
    if arch not in (None, *ARCHITECTURES):
        raise UsageError(f"arch is {arch!r}, not {' or '.join(ARCHITECTURES)}")
    return Options(
        ignore=[parse_ignore(text) for text in _strings(ignore)],
        python=python_version and parse_python_version(python_version),
        architecture=arch,
        root=None if root is None else os.fspath(root),
        hardware=parse_hardware(_strings(gpu), None if driver is None else str(driver)),
    )


def _run(paths: Iterable[Path | Iterable[Path]], options: Options) -> Report:
    with Session(Root(), SUPPORTED) as session:
        report = run([path for given in paths for path in _strings(given)], options, session)
        return without_secrets(report.public)


def _strings(value: Path | Iterable[Path]) -> list[str]:
    values = [value] if isinstance(value, (str, os.PathLike)) else value
    return [os.fspath(path) for path in values]
