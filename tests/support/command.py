"""Runs the `abicheck` command."""

import json
import os
import re
import resource
import subprocess
import sys
from functools import cache
from pathlib import Path

import jsonschema

from support.forked import can_fork, run_forked
from support.tools import need

ROOT = Path(__file__).parents[2]
COMMAND = [sys.executable, "-m", "abicheck_ops"]
SANITIZERS = os.environ.get("LD_PRELOAD", "")  # A sanitized core cannot be imported without them.


def child_environment():
    return {**os.environ, "LD_PRELOAD": SANITIZERS} if SANITIZERS else dict(os.environ)


def abicheck(*arguments, **options):
    arguments = list(map(str, arguments))
    options = {"env": child_environment(), "timeout": 120, **options}
    if options.keys() <= {"env", "timeout", "cwd"} and can_fork(options["env"]):
        result = run_forked(arguments, **options)
    else:
        options = {"encoding": "utf-8", "capture_output": True, **options}
        result = subprocess.run([*COMMAND, *arguments], check=False, **options)
    assert not re.search("Traceback|internal error", result.stderr), result.stderr
    assert result.returncode in (0, 1, 2), result.stderr
    return result


def abicheck_json(*arguments, schema="report", **options):
    """The exit status and the report, which must match its published schema."""
    result = abicheck(*arguments, "--format", "json", **options)
    report = json.loads(result.stdout)
    _validator(schema).validate(report)
    return result.returncode, report


@cache
def _validator(name):
    schema = json.loads((ROOT / f"data/{name}.schema.json").read_text())
    jsonschema.Draft202012Validator.check_schema(schema)
    return jsonschema.Draft202012Validator(schema)


def cap_memory():
    if not SANITIZERS:  # AddressSanitizer reserves terabytes of address space.
        resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))


def checked(*arguments):
    status, report = abicheck_json(*arguments, preexec_fn=cap_memory)
    checks = report["checks"]
    verdicts = {os.path.basename(e["path"]): e["verdict"] for c in checks for e in c["libraries"]}
    return status, verdicts, [f for c in checks for f in c["findings"]], report["errors"]


def abicheck_without_privileges(*arguments):
    """Root reads anything, until it gives up the right to."""
    command = [*COMMAND, *arguments]
    if os.geteuid() == 0:
        command = [need("setpriv"), "--bounding-set=-dac_override,-dac_read_search", *command]
    return subprocess.run(
        command, capture_output=True, text=True, env=child_environment(), check=False
    )
