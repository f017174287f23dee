"""The tar reader, against the files that GNU tar was given, and against tarfile."""

import io
import os
import random
import tarfile

import pytest

from abicheck_ops.images.tar import FILE, TarError, TarReader
from support.images import tar_of, tool

FORMATS = [
    ["--format=gnu"],
    ["--format=oldgnu"],
    ["--format=posix", "--sparse-version=0.0"],
    ["--format=posix", "--sparse-version=0.1"],
    ["--format=posix", "--sparse-version=1.0"],
]


@pytest.mark.parametrize("options", FORMATS, ids=" ".join)
def test_long_names_large_ids_links_and_sparse_files(lab, options):
    long = lab.write(f"files/{'d' * 90}/{'é' * 100}", "text")
    os.link(long, "files/hard")
    os.symlink("t" * 300, "files/soft")
    with open("files/sparse", "wb") as file:
        for region in range(1, 70):
            file.seek(region << 16)
            file.write(b"region %d" % region)
        file.truncate(80 << 16)
    tool("tar", "-cSf", "t.tar", "--owner=:3000000000", "--group=:7", *options, "files")

    with tarfile.open("t.tar") as tar:
        expected = [(it.name, it.mode, it.uid, it.gid, it.size, it.linkname) for it in tar]
    found = []
    with open("t.tar", "rb") as file:
        reader = TarReader(file)
        for it in reader:
            found.append((it.name.rstrip("/"), it.mode, it.uid, it.gid, it.size, it.link))
            if it.kind == FILE:
                assert (
                    reader.read(70_000) + reader.read(1 << 30) == (lab.root / it.name).read_bytes()
                )
    assert found == expected


def test_a_name_that_ustar_splits_in_two():
    name = f"{'a' * 120}/{'b' * 80}"
    header = tarfile.TarInfo(name).tobuf(tarfile.USTAR_FORMAT)
    assert [member.name for member in TarReader(io.BytesIO(header))] == [name]


def test_damage_raises_only_what_is_reported_as_damage():
    sparse = {"GNU.sparse.map": "0,1", "GNU.sparse.size": "9", "uid": "7"}
    whole = tar_of(("a" * 200, b"x"), ("b", {"pax_headers": sparse}), ("c", b"y"))[:4096]
    generator, refused = random.Random(0), 0
    for _ in range(3000):
        data = bytearray(whole)
        data[generator.randrange(len(data))] = generator.choice(b"\0 -9,=\n\x80\xff")
        try:
            list(TarReader(io.BytesIO(data)))
        except (TarError, EOFError, ValueError):
            refused += 1
    assert refused > 500
