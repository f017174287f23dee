"""Runs abicheck, and writes how many bytes it read from the network into a file.

Usage: count_bytes.py FILE ARGUMENT...

It counts inside the process, so other traffic on the machine does not disturb it. HTTP's headers
are counted, and the overhead of TLS and TCP is not.
"""

from __future__ import annotations

import socket
import sys
from pathlib import Path
from typing import Any
from unittest import mock

from abicheck_ops.cli import main as command


def main() -> None:
    output, *arguments = sys.argv[1:]
    read_into = socket.SocketIO.readinto  # Python's HTTP client reads every reply through it.
    sizes: list[int] = []

    def counting(stream: socket.SocketIO, buffer: Any) -> int | None:
        size = read_into(stream, buffer)
        sizes.append(size or 0)
        return size

    with mock.patch.object(socket.SocketIO, "readinto", counting):
        status = command.main(arguments)
    Path(output).write_text(str(sum(sizes)))
    sys.exit(status)


if __name__ == "__main__":
    main()
