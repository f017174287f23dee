"""Runs in the host's Python, which may be as old as 3.6. See verify.py.

It imports the framework once, then forks for each library, so that no library
can affect the next. It writes one line to `results` for each.
"""

import ctypes
import json
import os
import resource
import signal
import sys


def load(paths: "list[tuple[str, bool]]", timeout: float, answer_path: str) -> None:
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_REAL, timeout)
    answer = ["loads", ""]
    try:
        for path, is_global in paths:
            ctypes.CDLL(path, os.RTLD_NOW | (os.RTLD_GLOBAL if is_global else os.RTLD_LOCAL))
    except (OSError, UnicodeDecodeError) as error:
        answer = ["fails", str(error)]
    with open(answer_path, "w") as file:
        json.dump(answer, file)


def try_in_fork(paths: "list[tuple[str, bool]]", timeout: float, answer_path: str) -> str:
    open(answer_path, "w").close()
    child = os.fork()
    if child == 0:
        try:
            load(paths, timeout, answer_path)
        finally:
            os._exit(0)
    status = os.waitpid(child, 0)[1]
    with open(answer_path) as file:
        answer = file.read()
    if answer:
        return answer
    if not os.WIFSIGNALED(status):
        death = f"loading it ended the process with status {os.WEXITSTATUS(status)}"
    elif os.WTERMSIG(status) == signal.SIGALRM:
        death = f"loading it did not finish within {timeout:g} s"
    else:
        death = f"loading it killed the process with {signal.Signals(os.WTERMSIG(status)).name}"
    return json.dumps(["fails", death, True])


def import_framework(module: str, report_path: str) -> None:
    """If that fails, writes down the exception that started it, and exits."""
    try:
        __import__(module)
    except BaseException as raised:
        error = raised
        while error.__cause__ or error.__context__:
            error = error.__cause__ or error.__context__ or error
        with open(report_path, "w", encoding="utf-8", errors="replace") as file:
            file.write(f"{type(error).__name__}: {error}")
        os._exit(1)


def main(folder: str, import_timeout: float) -> None:
    with open(folder + "/job") as file:
        job = json.load(file)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    sys.path[:0] = [path for path in job["path"] if path not in sys.path]
    signal.setitimer(signal.ITIMER_REAL, import_timeout)
    if job["module"]:
        import_framework(job["module"], folder + "/raised")
    signal.setitimer(signal.ITIMER_REAL, 0)
    for paths in job["libraries"]:
        result = try_in_fork(paths, job["timeout"], folder + "/answer")
        with open(folder + "/results", "a") as file:
            file.write(result + "\n")
    os._exit(0)


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]))
