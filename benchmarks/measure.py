"""Times commands side by side, process start included."""

from __future__ import annotations

import os
import re
import statistics
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class Command(NamedTuple):
    words: Sequence[str | Path]
    statuses: tuple[int, ...] = (0,)  # Any other means that the wrong thing was measured.
    variables: Mapping[str, str] | None = None

    def start(self) -> subprocess.Popen[bytes]:
        quiet = subprocess.DEVNULL
        environment = {**os.environ, **(self.variables or {})}
        return subprocess.Popen(self.words, stdout=quiet, stderr=quiet, env=environment)

    def require_success(self, status: int) -> None:
        if status not in self.statuses:
            raise SystemExit(f"{self.words} exited with {status}")


def once(command: Command) -> float:
    """The seconds that one run takes."""
    start = time.perf_counter()
    command.require_success(command.start().wait())
    return time.perf_counter() - start


def seconds(*commands: Command, runs: int = 7) -> list[float]:
    """Each command's median, after one run to warm the page cache. Runs are interleaved."""
    samples: list[list[float]] = [[] for _ in commands]
    for _ in range(runs + 1):
        for command, times in zip(commands, samples):
            times.append(once(command))
    return [statistics.median(times[1:]) for times in samples]


def megabytes(command: Command) -> tuple[float, float]:
    """Peak anonymous and peak resident memory, sampled from /proc without pause."""
    process = command.start()
    peaks = {"RssAnon": 0, "VmHWM": 0}
    while process.poll() is None:
        with suppress(OSError):
            status = Path(f"/proc/{process.pid}/status").read_text()
            for name, size in re.findall(r"(RssAnon|VmHWM):\s+(\d+)", status):
                peaks[name] = max(peaks[name], int(size))
    command.require_success(process.returncode)
    return peaks["RssAnon"] * 1024 / 1e6, peaks["VmHWM"] * 1024 / 1e6
