"""The public functions. Each does what its command does, but reads no pyproject.toml."""

from __future__ import annotations

import io
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Union

from abicheck_ops.catalog.catalog import ARCHITECTURES
from abicheck_ops.errors import InputError, UsageError
from abicheck_ops.files.root import Root
from abicheck_ops.findings.checkup import HowToCheck
from abicheck_ops.findings.families import parse_ignore
from abicheck_ops.gpu.hardware import parse_hardware
from abicheck_ops.inputs import HowToRead
from abicheck_ops.layers import Layers, open_session
from abicheck_ops.report.compose import Detail
from abicheck_ops.report.escape import without_secrets
from abicheck_ops.result import Explanation, Plans, Report
from abicheck_ops.run import VERIFY_TIMEOUT, Options, parse_python_version, run
from abicheck_ops.solve.goal import parse_goal

if TYPE_CHECKING:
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
    fetch: bool = False,
    catalog: Path | Iterable[Path] = (),
) -> Report:
    """Checks the paths or, with none, the active environment.

    An input that cannot be checked goes into the report's `errors`; only a bad option raises
    UsageError.
    """
    timeout = VERIFY_TIMEOUT if verify else None
    options = Options(
        _how_to_read(python_version, arch, root)._replace(every_library=all),
        _how_to_check(ignore, gpu, driver)._replace(verify_timeout=timeout),
        _strings(against),
        require_ops,
        always_plans=True,
        detail=Detail(device_code=True),
    )
    return _run(paths, options, Layers(_strings(catalog), fetch))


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
    fetch: bool = False,
    catalog: Path | Iterable[Path] = (),
) -> Plans:
    """Finds the versions that work together, and changes nothing. Errors are as for `check`."""
    options = Options(
        _how_to_read(python_version, arch, root),
        _how_to_check(ignore, gpu, driver),
        goal=parse_goal(_strings(to), _strings(keep)),
    )
    report = _run(paths, options, Layers(_strings(catalog), fetch))
    return Plans(report.schema_version, report.errors, report.plans)


def explain(
    path: Path | None = None,
    *paths: Path,
    text: str | None = None,
    fetch: bool = False,
    catalog: Path | Iterable[Path] = (),
) -> Explanation:
    """Explains the failures in a log file or a text. A file that is no log raises UsageError.

    `paths` are what the job ran in, such as its environment, its image or its lock file.
    """
    # The reader of logs and the solver take 30 ms to import, and a check needs neither.
    from abicheck_ops.explanations.explanation import explain_log

    if (path is None) == (text is None):
        raise UsageError("give either the path of a log, or its text")
    name = "the text" if path is None else os.fspath(path)
    try:
        with open_session(Root(), Layers(_strings(catalog), fetch)) as session:
            if text is None:
                log = session.enter_context(session.root.open(name))
            else:
                log = io.BytesIO(text.encode(errors="replace"))
            return without_secrets(explain_log(log, name, session, _strings(paths)).public)
    except (InputError, OSError) as error:
        cause = error.message if isinstance(error, InputError) else error.strerror
        raise UsageError(f"{name}: {cause}") from None  # The cause would show the name unmasked.


def _how_to_read(python_version: str | None, arch: str | None, root: Path | None) -> HowToRead:
    if arch not in (None, *ARCHITECTURES):
        raise UsageError(f"arch is {arch!r}, not {' or '.join(ARCHITECTURES)}")
    return HowToRead(
        root=None if root is None else os.fspath(root),
        python=parse_python_version(python_version) if python_version else None,
        architecture=arch,
    )


def _how_to_check(
    ignore: str | Iterable[str], gpu: str | Iterable[str], driver: str | int | None
) -> HowToCheck:
    hardware = parse_hardware(_strings(gpu), None if driver is None else str(driver))
    return HowToCheck(hardware, [parse_ignore(text) for text in _strings(ignore)])


def _run(paths: Iterable[Path | Iterable[Path]], options: Options, layers: Layers) -> Report:
    every_path = []
    for given in paths:
        every_path += _strings(given)
    try:
        session = open_session(Root(), layers)
    except InputError as error:
        raise UsageError(str(error)) from None
    with session:
        return without_secrets(run(every_path, options, session).public)


def _strings(value: Path | Iterable[Path]) -> list[str]:
    values = [value] if isinstance(value, (str, os.PathLike)) else value
    return [os.fspath(path) for path in values]
