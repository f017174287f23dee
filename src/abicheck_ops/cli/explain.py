"""`abicheck explain`."""

from __future__ import annotations

import argparse
import io
import os
import re
import sys

from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.cli.console import complain, emit, layers_in, on_this_machine, tell
from abicheck_ops.errors import InputError, UsageError
from abicheck_ops.explanations.explanation import explain_scan
from abicheck_ops.explanations.text import render_explanation
from abicheck_ops.files.root import Root
from abicheck_ops.findings.checkup import HowToCheck
from abicheck_ops.frameworks.supported import SUPPORTED
from abicheck_ops.logs.loader_messages import Message
from abicheck_ops.logs.scanner import MOST_FAILURES, Scan, Sighting, scan
from abicheck_ops.report.escape import render_json
from abicheck_ops.report.style import Style, wants_colour
from abicheck_ops.settings import read_settings

_C_PREFIXES = (
    "Absl",
    "__cuda",
    *(prefix for framework in SUPPORTED for prefix in framework.c_prefixes),
)


def explain(arguments: argparse.Namespace) -> int:
    settings = read_settings(Root())
    how = HowToCheck(settings.hardware((), None), settings.ignore)
    if arguments.source == "-" and "-" in arguments.paths:
        raise UsageError("standard input cannot be both the log and a PATH")
    with on_this_machine(layers_in(arguments, settings)) as session:
        found = _read(session.root, arguments.source, session.catalog)
        if len(found.sightings) > MOST_FAILURES:
            tell(f"the log has over {MOST_FAILURES:,} distinct failures; these are the first")
        if found.is_empty:
            tell("the log is empty")
        explanation = explain_scan(found, session, arguments.paths, how)
    for error in explanation.public.errors:
        complain(f"{error.path}: {error.message}")
    if arguments.format == "json":
        emit(render_json(explanation.public))
    else:
        emit(render_explanation(explanation, Style(wants_colour(sys.stdout))))
    return explanation.exit_status


def _read(root: Root, source: str, catalog: Catalog) -> Scan:
    if source == "-":
        if sys.stdin is None or (sys.stdin.isatty() and "-" not in sys.argv):
            raise UsageError("give a log file or a mangled symbol, or pipe a log in")
        return scan(sys.stdin.buffer, "standard input", catalog)
    if not root.exists(source):
        symbol = re.fullmatch(r"\W*?(_Z[\w.$]*\w|\w+)(@+[\w.]+)?\W*", source, re.ASCII)
        if symbol and symbol[1].startswith(("_Z", *_C_PREFIXES)):
            message = Message(None, symbol[1])
            return Scan({message: Sighting(message)})
        if " " in source:  # The error line itself, pasted.
            pasted = scan(io.BytesIO(os.fsencode(source)), source, catalog)
            if pasted.sightings or pasted.harmless:
                return pasted
        if source.isidentifier():
            cause = f"no such file; if it is a symbol, give 'undefined symbol: {source}'"
            raise InputError(source, cause)
    try:
        with root.open(source) as file:
            return scan(file, source, catalog)
    except OSError as error:
        raise InputError(source, error) from error
