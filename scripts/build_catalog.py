"""Adds TensorFlow releases to data/tensorflow.abi, one wheel at a time.

Releases that the catalog already holds are kept, so a run can be stopped and
started again. The same releases give the same bytes, in whatever order they
were added.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from abicheck_ops import _core
from abicheck_ops.builds.snapshot import Snapshot, write_snapshot
from abicheck_ops.builds.stored import BuildRecord
from abicheck_ops.cli.snapshot import capture_host
from abicheck_ops.frameworks.supported import SUPPORTED
from abicheck_ops.root.root import Root
from abicheck_ops.trials.session import Session

NAMES = ("tensorflow", "tensorflow-cpu")
PYTHONS = [f"3.{minor}" for minor in range(6, 15)]
# A release's wheel for the first of these that it has is the one catalogued.
PREFERRED = ("3.9", "3.8", "3.11", "3.13")
PLATFORMS = ("manylinux2014_x86_64", "manylinux_2_27_x86_64", "manylinux_2_28_x86_64")
SAVE_EVERY = 20


def pip(python: str, *arguments: str) -> str:
    command = [sys.executable, "-m", "pip", *arguments, "--python-version", python]
    command += ["--only-binary", ":all:", *(f"--platform={tag}" for tag in PLATFORMS)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def published() -> Iterator[tuple[tuple[str, str], list[str]]]:
    """The name and version of each final release, with the Pythons that it has wheels for."""
    for name in NAMES:
        pythons: dict[str, list[str]] = {}
        for python in PYTHONS:
            listing = pip(python, "index", "versions", name).partition("Available versions:")[2]
            for version in re.findall(r"[^\s,]+", listing.partition("\n")[0]):
                pythons.setdefault(version, []).append(python)
        for version in sorted(pythons, key=Version):
            yield (name, version), pythons[version]


def fetch(name: str, version: str, python: str, kept: Path | None, scratch: str) -> Path:
    pattern = f"{name.replace('-', '_')}-{version}-cp{python.replace('.', '')}-*.whl"
    if kept and (found := sorted(kept.glob(pattern))):
        return found[0]
    options = ("--quiet", "--no-deps", "--no-cache-dir", "--dest", scratch)
    pip(python, "download", *options, f"{name}==={version}")
    return next(Path(scratch).glob("*.whl"))


def save(path: str, writer: _core.StoreWriter, records: list[BuildRecord]) -> None:
    records.sort(key=lambda record: (record.host.name, Version(record.host.version)))
    write_snapshot(path, writer, records)
    print(f"{path}: {len(records)} releases, {os.path.getsize(path) / 1e6:.1f} MB", flush=True)


def main() -> None:
    default = Path(__file__).parents[1] / "data" / "tensorflow.abi"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--versions", type=SpecifierSet, default=">=2.4,<2.22")
    parser.add_argument("--catalog", default=str(default))
    parser.add_argument("--wheels", type=Path, help="a folder to look in before downloading")
    arguments = parser.parse_args()

    writer, records = _core.StoreWriter(), []
    if os.path.exists(arguments.catalog):
        earlier = Snapshot(Root(), arguments.catalog, SUPPORTED, "catalog")
        writer, records = _core.StoreWriter(earlier.store), earlier.records
    held = {(record.host.name, record.host.version) for record in records}
    pythons = dict(published())
    wanted = [
        release for release in pythons if release not in held and release[1] in arguments.versions
    ]
    table = {
        "==".join(release): " ".join(pythons[release])
        for release in pythons
        if release in {*held, *wanted}
    }
    table_path = Path(arguments.catalog).with_name("tensorflow-pythons.json")
    table_path.write_text(json.dumps(table, indent=2) + "\n")
    for done, (name, version) in enumerate(wanted, 1):
        python = next(choice for choice in PREFERRED if choice in pythons[name, version])
        with tempfile.TemporaryDirectory() as scratch, Session(Root({}), SUPPORTED) as session:
            wheel = fetch(name, version, python, arguments.wheels, scratch)
            records.append(capture_host(str(wheel), session, writer))
        print(f"{done}/{len(wanted)} {name} {version}", flush=True)
        if done % SAVE_EVERY == 0 or done == len(wanted):
            save(arguments.catalog, writer, records)


if __name__ == "__main__":
    main()
