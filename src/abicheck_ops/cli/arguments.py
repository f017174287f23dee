"""The commands and their options."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Sequence
from typing import NoReturn

from abicheck_ops.about import __version__
from abicheck_ops.catalog.catalog import ARCHITECTURES
from abicheck_ops.errors import UsageError
from abicheck_ops.report.escape import plain
from abicheck_ops.result import FAIL_ON
from abicheck_ops.run import parse_python_version

_HOST = (
    "a site-packages folder, prefix, framework wheel, image or snapshot file, "
    "or a catalogued release such as tensorflow-cpu==2.15.0 or torch==2.5.1"
)
_OVERVIEW = """\
commands:
  check     check environments, packages, wheels, lock files or images (the default)
  plan      find the versions that work together, and the commands that install them
  catalog   list which releases fit which framework, or add releases of your own
  flags     print the compile and link flags for a framework
  explain   say what an error or a log means, and what to install
  snapshot  save a framework's ABI, to check against elsewhere
  hook      check after every pip install
  rules     say what each finding means

`abicheck COMMAND --help` describes one.

exit status:
  0  passes
  1  a finding at or above --fail-on
  2  something could not be checked
"""


def _check(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    parser.usage = "abicheck [check] [PATH ...] [options]"
    parser.description = (
        "Says whether TensorFlow, PyTorch and their ops will import, why not, and what to do."
    )
    parser.epilog, parser.formatter_class = _OVERVIEW, argparse.RawDescriptionHelpFormatter
    add(
        "paths",
        nargs="*",
        metavar="PATH",
        help="site-packages, a venv or conda prefix, a package folder, a library, a wheel, "
        "a folder of wheels, a project's folder, a file of pins (requirements, pyproject.toml, "
        "a lock file, environment.yml, a Dockerfile), an image (a `docker save` or OCI archive, "
        "or an OCI folder), or - for standard input: an image, or the output of `pip freeze`, "
        "`pip list` or `conda list` (default: the active environment)",
    )
    add(
        "--against",
        action="append",
        metavar="HOST",
        help=f"{_HOST}; a range such as 'tensorflow>=2.13'; or `declared`, what the package's "
        "metadata admits. Repeatable (default: the framework around PATH)",
    )
    _add_input_options(parser)
    add("--all", action="store_true", help="give every shared library a verdict, not only ops")
    add("--format", choices=("text", "json", "markdown", "junit"), default="text")
    add("-o", "--output", metavar="FILE", help="write the report to FILE")
    add("--summary", metavar="FILE", help="also append the report to FILE, as Markdown")
    add("--fail-on", choices=FAIL_ON, help="the least severity that fails (default: error)")
    add("--require-ops", action="store_true", help="exit 2 if no op library is found")
    add(
        "--allow-unchecked",
        action="store_true",
        help="warn of a PATH that cannot be checked, rather than exit 2. It has no effect with "
        "--require-ops",
    )
    add("--verify", action="store_true", help="also load each library for real, running its code")
    add("--verify-timeout", type=_seconds, metavar="SECONDS", help="for each library (default: 30)")
    loudness = parser.add_mutually_exclusive_group().add_argument
    loudness("-v", "--verbose", action="store_true", help="list every library and symbol")
    loudness("-q", "--quiet", action="store_true", help="print only errors and warnings")


def _add_input_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--python-version",
        type=_python_version,
        metavar="X.Y",
        help="the Python to read a requirements or lock file for (default: what the file says, "
        "else the active environment's)",
    )
    add(
        "--arch",
        choices=ARCHITECTURES,
        help="the processor to read such a file for (likewise), or the platform to check in an "
        "image that has several",
    )
    add("--root", metavar="DIR", help="an unpacked root file system; each PATH is then inside it")
    add(
        "--gpu",
        action="append",
        default=[],
        help="also judge the CUDA kernels for this GPU: sm_90, 9.0, a name such as H100, or "
        "`auto`, which asks nvidia-smi for the GPUs and the driver. Repeatable",
    )
    add("--driver", metavar="VERSION", help="the NVIDIA driver, such as 535 or 535.104.05")
    _add_catalog_options(parser)
    add(
        "--ignore",
        action="append",
        default=[],
        metavar="CODE[:GLOB]",
        help="do not count a finding, or plan for it; GLOB matches a package or a path in it. "
        "Repeatable",
    )


def _add_folder_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--catalog",
        action="append",
        default=[],
        metavar="DIR",
        help="also read this folder, which `abicheck catalog add` wrote. Repeatable",
    )


def _add_catalog_options(parser: argparse.ArgumentParser) -> None:
    _add_folder_option(parser)
    add = parser.add_argument_group("fetching").add_argument
    add(
        "--fetch",
        action=argparse.BooleanOptionalAction,
        help="read what the catalog lacks from the index or URL that the installer would use. "
        "Without it, no connection is opened",
    )
    add("--index-url", metavar="URL", help="as for pip (default: the file's, then pip's and uv's)")
    add("--extra-index-url", action="append", default=[], metavar="URL", help="as for pip")
    add("--find-links", action="append", default=[], metavar="URL_OR_FOLDER", help="as for pip")
    add(
        "--cache-dir",
        metavar="DIR",
        help="where fetched records are kept (default: $ABICHECK_CACHE_DIR, or ~/.cache/abicheck)",
    )


def _plan(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    parser.description = (
        "Prints one set of versions under which the framework and every op package work together, "
        "and the commands that get there. It changes nothing, and exits 1 if there is no such set."
    )
    add("paths", nargs="*", metavar="PATH", help="as for `check` (default: the active environment)")
    add(
        "--to",
        action="append",
        default=[],
        metavar="REQUIREMENT",
        help="go to the newest release in this range that every op package can follow, such as "
        "tensorflow or 'torch>=2.9'. Repeatable",
    )
    add(
        "--keep",
        action="append",
        default=[],
        metavar="NAME",
        help="leave its version alone. Repeatable",
    )
    _add_input_options(parser)
    add("--format", choices=("text", "json", "requirements"), default="text")
    add("-o", "--output", metavar="FILE", help="write the plan to FILE")


def _catalog(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Lists what the catalog holds or, for one op package, which of its releases fits which "
        "release of the framework. `add` fetches releases, and stores them for use offline: in the "
        "folder after --catalog, or else in one of the user's that is always read."
    )
    parser.usage = "abicheck catalog [NAME | add REQUIREMENT_OR_WHEEL ...] [options]"
    add = parser.add_argument
    add("name", nargs="?", metavar="NAME", help="an op package or a framework")
    add("wanted", nargs="*", metavar="REQUIREMENT_OR_WHEEL", help="such as 'our-ops>=1'")
    add("--python-version", type=_python_version, metavar="X.Y", help="fetch only this Python's")
    add("--arch", choices=ARCHITECTURES, help="the processor to fetch for (default: this one)")
    _add_catalog_options(parser)


def _flags(parser: argparse.ArgumentParser) -> None:
    parser.description = "Prints the flags that build an op for a framework, as one shell line."
    parser.add_argument("--against", metavar="HOST", help=f"{_HOST} (default: the active one)")
    parser.add_argument("--compile", action="store_true", help="only the compile flags")
    parser.add_argument("--link", action="store_true", help="only the link flags")
    _add_folder_option(parser)
    parser.add_argument("--format", choices=("text", "json"), default="text")


def _explain(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Finds the failures of native code in a log, with their causes and what to install. "
        "It exits 1 if there are any."
    )
    parser.add_argument(
        "source",
        nargs="?",
        default="-",
        metavar="LOG | SYMBOL | -",
        help="a log file, gzipped or not; a pasted error; a mangled symbol; or - for standard "
        "input (the default)",
    )
    parser.add_argument(
        "paths",
        nargs="*",
        metavar="PATH",
        help="the environment, image or lock file that the job ran in, to check for the cause; "
        "by default, the environment in the log's own paths, if that is on this machine",
    )
    _add_catalog_options(parser)
    parser.add_argument("--format", choices=("text", "json"), default="text")


def _snapshot(parser: argparse.ArgumentParser) -> None:
    parser.description = "Saves all that a check needs of a framework, for use with --against."
    parser.add_argument("host", metavar="HOST", help=_HOST)
    parser.add_argument("-o", "--output", metavar="FILE", required=True)
    _add_folder_option(parser)


def _hook(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Checks an environment after each `pip install` or `pip uninstall` that changes it. "
        "ABICHECK_HOOK=0 turns an installed hook off."
    )
    parser.add_argument("action", choices=("install", "uninstall", "status"))
    parser.add_argument("--python", help="the environment's Python (default: the active one)")
    parser.add_argument("--strict", action="store_true", help="make `pip install` fail on an error")


def _rules(parser: argparse.ArgumentParser) -> None:
    parser.description = "Says what each finding means and how it is fixed."
    parser.add_argument("code", nargs="?", metavar="CODE")


_COMMANDS: dict[str, Callable[[argparse.ArgumentParser], None]] = {
    "check": _check,
    "plan": _plan,
    "catalog": _catalog,
    "flags": _flags,
    "explain": _explain,
    "snapshot": _snapshot,
    "hook": _hook,
    "rules": _rules,
}


def _seconds(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal() or not 0 < float(text) <= 86400:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds, up to a day")
    return float(text)


def _python_version(text: str) -> str:
    try:
        return parse_python_version(text)
    except UsageError as error:
        raise argparse.ArgumentTypeError(str(error)) from error


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(plain(message))  # It quotes the arguments.


def parse_arguments(argv: Sequence[str]) -> argparse.Namespace:
    is_named = bool(argv) and argv[0] in _COMMANDS
    command, rest = (argv[0], argv[1:]) if is_named else ("check", argv)
    # No abbreviations: a script that used one would break when an option is added.
    prog = f"abicheck {command}" if is_named else "abicheck"
    parser = _Parser(prog, allow_abbrev=False)
    _COMMANDS[command](parser)
    parser.add_argument("--version", action="version", version=f"abicheck {__version__}")
    parser.set_defaults(command=command)
    return parser.parse_args(rest) if "--" in rest else parser.parse_intermixed_args(rest)
