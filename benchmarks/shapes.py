"""Makes large inputs of awkward shapes, by copying one small library under many names."""

from __future__ import annotations

import subprocess
import zipfile
from pathlib import Path

SOURCE = "void TF_NewStatus(void); void start(void) { TF_NewStatus(); }"


def compiled(folder: Path, soname: str, *link: str | Path) -> bytes:
    folder.mkdir(parents=True, exist_ok=True)
    command = ["gcc", "-shared", "-fPIC", "-xc", "-", "-xnone", "-o", folder / soname]
    options = [f"-Wl,-soname,{soname},-rpath,$ORIGIN,--no-as-needed", *link]
    subprocess.run([*map(str, command), *map(str, options)], input=SOURCE, text=True, check=True)
    return (folder / soname).read_bytes()


def core_of(site: Path) -> Path:
    return site / "tensorflow/libtensorflow_framework.so.2"


def wheels(folder: Path, size: int, site: Path) -> Path:
    library = compiled(folder.with_suffix(".build"), "op.so", core_of(site))
    folder.mkdir()
    for number in range(size):
        stem = f"op{number}-1.0"
        with zipfile.ZipFile(folder / f"{stem}-py3-none-manylinux_2_34_x86_64.whl", "w") as wheel:
            wheel.writestr(f"op{number}/op.so", library)
            wheel.writestr(f"{stem}.dist-info/METADATA", f"Name: op{number}\nVersion: 1.0\n")
    return folder


def chain(folder: Path, size: int, site: Path) -> Path:
    """Each library needs the one before it."""
    build = folder.with_suffix(".build")
    (folder / "op").mkdir(parents=True)
    (folder / "op/lib0000.so").write_bytes(compiled(build, "lib0000.so", core_of(site)))
    compiled(build, "libNEED.so")
    template = compiled(build, "libSELF.so", build / "libNEED.so")
    for number in range(1, size):
        library = template.replace(b"SELF", b"%04d" % number).replace(
            b"NEED", b"%04d" % (number - 1)
        )
        (folder / f"op/lib{number:04}.so").write_bytes(library)
    return folder


def unlinked(folder: Path, size: int, site: Path) -> Path:
    """None of the libraries loads, so the package's Python is read for each."""
    library = compiled(folder.with_suffix(".build"), "op.so")
    (folder / "op").mkdir(parents=True)
    (folder / "op/__init__.py").write_text("".join(f"from . import m{n}\n" for n in range(size)))
    for number in range(size):
        (folder / f"op/op{number}.so").write_bytes(library)
        (folder / f"op/m{number}.py").write_text(f"import ctypes\nctypes.CDLL('op{number}.so')\n")
    return folder


SHAPES = {
    "small op wheels": wheels,
    "op libraries in a chain": chain,
    "unlinked libraries, each with a Python file": unlinked,
}
