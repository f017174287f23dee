"""The code in an installed hook. It runs in the target's Python, 3.8 or later.

pip has no hook API. The `.pth` file runs this at start-up, but only when the
command line holds `install` or `uninstall`. It notes which distributions are
there, and at exit, if the process was pip and they have changed, has a child
process check the environment. Comparing the two is what keeps it quiet for
`--help`, `--dry-run`, `--target`, failed installs and pip's nested build installs.

pip blocks imports once it starts to install, so everything is imported here,
and it is all built into the interpreter or loaded before any `.pth` file.
"""

import atexit
import os
import sys
import time

REFUSED = 3  # The child's status for a strict failure. A crash gives 1, and must not fail pip.


def site_folders() -> "list[str]":
    """With the user's, which is not on the path until the first `--user` install makes it."""
    user = getattr(sys.modules.get("site"), "USER_SITE", None) or ""
    return [folder for folder in (*sys.path, user) if folder.endswith("-packages")]


def fingerprint(folder: str) -> "dict[str, tuple[int, int]]":
    found = {}
    for name in os.listdir(folder) if os.path.isdir(folder) else ():
        if name.endswith((".dist-info", ".egg-info", ".egg-link")):
            path = os.path.join(folder, name)
            record = os.path.join(path, "RECORD")
            status = os.lstat(record if os.path.exists(record) else path)
            found[name] = (status.st_ino, status.st_mtime_ns)
    return found


def has_changed(before: "dict[str, dict[str, tuple[int, int]]]", started: int) -> bool:
    """`site` was still building the path at the start, so some folders go by time alone."""
    for folder in site_folders():
        now = fingerprint(folder)
        is_newer = any(changed >= started for _, changed in now.values())
        if (now != before[folder]) if folder in before else is_newer:
            return True
    return False


def after_pip(
    before: "dict[str, dict[str, tuple[int, int]]]", started: int, command: "list[str]", hook: str
) -> None:
    try:
        if "pip._internal" not in sys.modules or not has_changed(before, started):
            return
        sys.stdout.flush()
        sys.stderr.flush()
        if not os.path.exists(command[0]):
            sys.stderr.write(f"abicheck is gone, so nothing was checked; delete {hook}\n")
            return
        status = os.waitpid(os.posix_spawn(command[0], command, os.environ), 0)[1]
        if os.WIFEXITED(status) and os.WEXITSTATUS(status) == REFUSED:
            os._exit(1)  # sys.exit is ignored here.
    except BaseException:  # Whatever goes wrong, pip's own result stands.
        return


def arm(launcher: "list[str]", strict: bool, hook: str) -> None:
    if os.environ.get("ABICHECK_HOOK", "").lower() in ("0", "off", "false", "no"):
        return
    if hasattr(sys, "_abicheck_hook"):  # A venv's `.pth` files are run twice.
        return
    sys.__dict__["_abicheck_hook"] = True
    mode = "strict" if strict and "uninstall" not in sys.argv else "report"
    before = {folder: fingerprint(folder) for folder in site_folders()}
    command = [*launcher, hook, sys.executable, mode]
    atexit.register(after_pip, before, time.time_ns(), command, hook)
