"""The loader's messages about a file that it found and would not load."""

from __future__ import annotations

_DAMAGED = "The file is truncated, or is no library at all, such as a Git LFS pointer."
_UNOPENED = "The file may be there, but the process could not open it."

# The loader's words after the path, and what they mean.
REFUSALS = {
    "invalid ELF header": f"{_DAMAGED} A file for macOS or Windows gives this too.",
    "file too short": _DAMAGED,
    "wrong ELF class": "It was built for another word size than this process has.",
    "cannot allocate memory in static TLS block": (
        "The libraries loaded before it used up glibc's static TLS. "
        "Importing it earlier, or naming it in LD_PRELOAD, avoids that."
    ),
    "cannot enable executable stack": (
        "It asks for an executable stack, which glibc 2.41 and later refuse. "
        "Linking it with -Wl,-z,noexecstack avoids that."
    ),
    "cannot open shared object file: Permission denied": _UNOPENED,
    "cannot open shared object file: Too many open files": _UNOPENED,
}
