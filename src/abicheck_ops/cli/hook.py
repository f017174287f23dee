"""`abicheck hook`."""

from __future__ import annotations

import argparse
import os

from abicheck_ops.cli.console import emit
from abicheck_ops.errors import UsageError
from abicheck_ops.files.root import Root
from abicheck_ops.hook.installation import hook_path, install, read_hook, uninstall
from abicheck_ops.report.escape import plain


def hook(arguments: argparse.Namespace) -> int:
    if arguments.strict and arguments.action != "install":
        raise UsageError("--strict goes with `hook install`")
    root = Root()
    path = hook_path(root, arguments.python)
    if arguments.action == "install":
        install(root, path, arguments.strict)
    if arguments.action == "uninstall" and uninstall(path):
        emit(plain(f"hook removed from {os.path.dirname(path)}") + "\n")
    else:
        emit(plain(_status(root, path)) + "\n")
    return 0


def _status(root: Root, path: str) -> str:
    installed = read_hook(root, path)
    if installed is None:
        return f"hook not installed in {os.path.dirname(path)}"
    status = f"hook installed{' (strict)' if installed.strict else ''}: {path}"
    if not installed.can_run(root):
        status += (
            f"; but the abicheck that it runs, in {installed.package}, is gone: install it again"
        )
    return status
