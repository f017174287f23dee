"""Processors, by their ELF machine numbers and by the names that wheel tags use."""

_NAMES = {
    3: "i686",
    8: "mips",
    21: "ppc64le",
    22: "s390x",
    40: "armv7l",
    62: "x86_64",
    183: "aarch64",
    243: "riscv64",
    258: "loongarch64",
}


def architecture_name(machine: int) -> str:
    return _NAMES.get(machine, f"ELF machine {machine}")


def machine_number(architecture: str) -> int:
    """Returns the ELF machine number, or 0 for a processor that is not known."""
    for number, name in _NAMES.items():
        if name == architecture:
            return number
    return 0
