"""Measures the installed abicheck beside its peers, and prints the table in docs/measurements.md.

Run it with Python 3.11. The first run downloads about 5.5 GB and fills 16 GB of the work folder.
The case `fetch` downloads another 3 GB each time, into a temporary folder.
"""

from __future__ import annotations

import argparse
import json
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import venv
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

import tomllib
from measure import Command, megabytes, once, seconds
from packaging.tags import sys_tags
from packaging.utils import parse_wheel_filename
from shapes import SHAPES

ABICHECK = Path(sys.executable).with_name("abicheck")
HEALTHY = (
    "tensorflow==2.15.0 tensorflow-text==2.15.0 tensorflow-addons==0.23.0 tensorflow-io==0.36.0 "
    "tensorflow-decision-forests==1.8.1 scipy pandas scikit-learn pyarrow<16 matplotlib numpy<2 "
    "setuptools<80"
)
HEALTHY_PYTORCH = "torch==2.14.1 torchvision==0.29.1 torchaudio==2.11.0"
SIX_PACKAGES = (  # TensorFlow is then upgraded under them.
    "tensorflow==2.14.0 tensorflow-text==2.14.0 tensorflow-io==0.35.0 tensorflow-addons==0.22.0 "
    "tensorflow-decision-forests==1.6.0 dm-reverb==0.14.0 tensorflow-compression==2.14.1"
)
UNCATALOGUED = "torch==2.5.1 autoawq-kernels==0.0.9 tvdcn==1.0.0 torchrl==0.6.0 tensordict==0.6.0"
CATALOGUED = "torch==2.5.1 torchvision==0.20.1 torchaudio==2.5.1 xformers==0.0.28.post3"
UV = [sys.executable, "-m", "uv", "--quiet"]
Row = tuple[str, str, str]


def pip(folder: Path, action: str, *arguments: str) -> Path:
    if not folder.exists():
        partial = folder.with_suffix(".partial")
        place = "--dest" if action == "download" else "--target"
        command = [sys.executable, "-m", "pip", action, "--quiet", place, str(partial), *arguments]
        subprocess.run(command, check=True)
        partial.rename(folder)
    return folder


def environment(prefix: Path, requirements: str) -> Path:
    if not prefix.exists():
        venv.create(prefix, symlinks=True, with_pip=True)
        subprocess.run(
            [prefix / "bin/pip", "install", "--quiet", *requirements.split()], check=True
        )
    return prefix


def healthy_site(work: Path) -> Path:
    return next(environment(work / "healthy", HEALTHY).glob("lib/*/site-packages"))


def ldd(site: Path, scratch: Path, *check: str | Path) -> tuple[Command, int]:
    """`ldd -r` on two cores, over the libraries that this check gives a verdict."""
    report = subprocess.run([ABICHECK, *check, "--format=json"], capture_output=True, check=False)
    paths = [each["path"] for each in json.loads(report.stdout)["checks"][0]["libraries"]]
    listing = scratch / f"libraries-{len(paths)}"
    listing.write_text("\0".join(paths))
    words: list[str | Path] = ["xargs", "-0", "-a", listing, "-P2", "-n20", "ldd", "-r"]
    return Command(words, (0, 123), {"LD_LIBRARY_PATH": str(site / "tensorflow")}), len(paths)


def healthy(work: Path, scratch: Path) -> Iterator[Row]:
    site = healthy_site(work)
    walk = f"{shlex.quote(sys.executable)} -c pass; find {shlex.quote(str(site))} -name '*.so*'"
    ours, ours_all = Command([ABICHECK, site]), Command([ABICHECK, site, "--all"])
    (of_ops, ops), (of_all, libraries) = ldd(site, scratch, site), ldd(site, scratch, site, "--all")
    times = seconds(ours, ours_all, of_ops, of_all, Command(["sh", "-c", walk]))
    time, all_time, ops_time, peer_time, floor = times
    yield (
        f"Healthy environment: {libraries} libraries",
        f"{time:.2f} s, {megabytes(ours)[0]:.0f} MB anonymous",
        f"`ldd -r` {peer_time:.2f} s (ratio {time / peer_time:.3f}); on its {ops} op libraries "
        f"alone {ops_time:.2f} s (ratio {time / ops_time:.2f}); floor {floor:.2f} s",
    )
    yield (
        "The same, `--all`",
        f"{all_time:.2f} s, {megabytes(ours_all)[0]:.0f} MB anonymous",
        f"`ldd -r` (ratio {all_time / peer_time:.3f})",
    )


def healthy_pytorch(work: Path, scratch: Path) -> Iterator[Row]:
    prefix = environment(work / "healthy-pytorch", HEALTHY_PYTORCH)
    ours, peer = Command([ABICHECK, prefix]), Command([prefix / "bin/python", "-c", "import torch"])
    with_gpu = Command([ABICHECK, prefix, "--gpu=H100", "--driver=580"])
    time, peer_time, gpu_time = seconds(ours, peer, with_gpu)
    yield (
        "Healthy CUDA PyTorch environment",
        f"{time:.2f} s, {megabytes(ours)[0]:.0f} MB anonymous",
        f"`import torch` {peer_time:.2f} s (ratio {time / peer_time:.2f})",
    )
    yield "The same, `--gpu`", f"{gpu_time:.2f} s", f"without it (ratio {gpu_time / time:.2f})"


def growth(work: Path, scratch: Path) -> Iterator[Row]:
    """Inputs of shapes that could cost more than in proportion to their size."""
    site = healthy_site(work)
    for label, make in SHAPES.items():
        folders = [make(scratch / f"{make.__name__}{size}", size, site) for size in (100, 1000)]
        small, large = (Command([ABICHECK, path, "--against", site], (0, 1)) for path in folders)
        time, large_time = seconds(small, large, runs=3)
        yield (
            f"1,000 {label}",
            f"{large_time:.2f} s, {megabytes(large)[0]:.0f} MB anonymous",
            f"100 of them {time:.2f} s (ratio {large_time / time:.1f})",
        )


def snapshots(work: Path, scratch: Path) -> Iterator[Row]:
    site, first = healthy_site(work), scratch / "0.abi"
    subprocess.run([ABICHECK, "snapshot", site, "-o", first], check=True, capture_output=True)
    paths = [first, *(shutil.copy(first, scratch / f"{number}.abi") for number in range(1, 30))]
    one, thirty = (
        Command([ABICHECK, site / "tensorflow_addons", *(f"--against={path}" for path in hosts)])
        for hosts in (paths[:1], paths)
    )
    yield (
        "30 snapshots as hosts",
        f"{megabytes(thirty)[0]:.0f} MB anonymous",
        f"one snapshot {megabytes(one)[0]:.0f} MB",
    )


def scaling(work: Path, scratch: Path) -> Iterator[Row]:
    """Copies, since abicheck reads hard links to one file only once."""
    site = healthy_site(work)
    tops = ("scipy*", "sklearn", "scikit_learn.libs", "pandas", "tensorflow_text")
    files = [file for top in tops for each in site.glob(top) for file in each.rglob("*.so*")]
    for copy in range(10):
        for file in files:
            if not (target := work / f"copies/copy{copy}" / file.relative_to(site)).exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, target)
    one, ten = (
        Command([ABICHECK, work / folder, "--all", "--against", site])
        for folder in ("copies/copy0", "copies")
    )
    (time, ten_time), (memory, _), (ten_memory, _) = seconds(one, ten), *map(megabytes, (one, ten))
    yield (
        f"Ten times the libraries: {10 * len(files)}",
        f"{ten_time:.2f} s, {ten_memory:.0f} MB anonymous",
        f"{len(files)} libraries {time:.2f} s (ratio {ten_time / time:.1f}), "
        f"{memory:.0f} MB (ratio {ten_memory / memory:.1f})",
    )


def diagnosis(work: Path, scratch: Path) -> Iterator[Row]:
    host = pip(work / "tensorflow-2-21", "install", "--no-deps", "tensorflow-cpu==2.21.0")
    text = pip(
        work / "text-2-13",
        "install",
        "--no-deps",
        "--python-version=3.9",
        "tensorflow-text==2.13.0",
    )
    peer, _ = ldd(host, scratch, text, "--against", host)
    time, peer_time = seconds(Command([ABICHECK, text, "--against", host], (1,)), peer)
    yield (
        "tensorflow-text 2.13.0 on 2.21.0, all diagnosed",
        f"{time:.2f} s",
        f"`ldd -r`, which only lists symbols, {peer_time:.2f} s",
    )


def wheel_gate(work: Path, scratch: Path) -> Iterator[Row]:
    folder = pip(work / "text-2-19", "download", "--no-deps", "tensorflow-text==2.19.0")
    wheel = next(folder.glob("*.whl"))
    unzip = Command([sys.executable, "-m", "zipfile", "-e", wheel, scratch / "unzipped"])
    for label, hosts in (
        ("tensorflow-text 2.19.0 wheel, one release", ["tensorflow-cpu==2.19.0"]),
        ("The same, whole catalog", ["tensorflow", "tensorflow-cpu"]),
    ):
        ours = Command([ABICHECK, wheel, *(f"--against={host}" for host in hosts)], (1,))
        time, floor = seconds(ours, unzip)
        yield (
            label,
            f"{time:.2f} s, {megabytes(ours)[1]:.0f} MB resident",
            f"unzipping it {floor:.2f} s",
        )


def lock_file(work: Path, scratch: Path) -> Iterator[Row]:
    """No other tool does this, so the peer is the least time that pip can take."""
    tensorflow = [pin for pin in HEALTHY.split() if "==" in pin]
    cases = (
        ("TensorFlow and 4 op packages", tensorflow, 0),
        (
            "the same on another TensorFlow, which breaks all 4",
            ["tensorflow==2.18.0", *tensorflow[1:]],
            1,
        ),
        ("PyTorch and 2 op packages", HEALTHY_PYTORCH.split(), 0),
    )
    for label, pins, status in cases:
        others = (f"package-{number}==1.0" for number in range(200 - len(pins)))
        (path := scratch / "requirements.txt").write_text("\n".join([*pins, *others]))
        ours = Command([ABICHECK, path, "--python-version=3.11"], (status,))
        time, floor = seconds(ours, Command([sys.executable, "-m", "pip", "--version"]))
        yield (
            f"200-line lock file: {label}",
            f"{time:.2f} s, {megabytes(ours)[1]:.0f} MB resident",
            f"`pip --version` {floor:.2f} s",
        )


def locked(folder: Path, requirements: str) -> Path:
    folder.mkdir()
    source, lock = folder / "requirements.in", folder / "pylock.toml"
    source.write_text("\n".join(requirements.split()))
    subprocess.run([*UV, "pip", "compile", source, "--output-file", lock], check=True)
    return lock


def size_of_wheels(lock: Path) -> int:
    """Adds up the sizes that a lock gives for the wheels that this Python would install."""
    ranks = {tag: rank for rank, tag in enumerate(sys_tags())}
    total = 0
    for package in tomllib.loads(lock.read_text())["packages"]:
        usable = []
        for wheel in package["wheels"]:
            *_, tags = parse_wheel_filename(unquote(wheel["url"].rpartition("/")[2]))
            usable += [(ranks[tag], wheel["size"]) for tag in tags if tag in ranks]
        total += min(usable)[1]
    return total


def fetch(work: Path, scratch: Path) -> Iterator[Row]:
    """The first run and the install each start with an empty cache. It needs uv."""
    lock, like = locked(scratch / "new", UNCATALOGUED), locked(scratch / "like", CATALOGUED)
    python, count = "--python-version=3.11", scratch / "count"
    check: list[str | Path] = [lock, python, "--fetch"]
    ours = Command([ABICHECK, *check, f"--cache-dir={scratch}/timed"])
    time = once(ours)
    second_time, like_time = seconds(ours, Command([ABICHECK, like, python]))

    counter, sizes = Path(__file__).with_name("count_bytes.py"), []
    for _ in range(2):
        once(Command([sys.executable, counter, count, *check, f"--cache-dir={scratch}/counted"]))
        sizes.append(int(count.read_text()))
    (size, second_size), peer_size = sizes, size_of_wheels(lock)

    venv.create(scratch / "env", symlinks=True)
    places = [f"--python={scratch}/env", f"--cache-dir={scratch}/uv"]
    peer_time = once(Command([*UV, "pip", "install", *places, "-r", lock]))
    yield (
        "First `--fetch` of a lock file: CUDA PyTorch and 3 uncatalogued op packages",
        f"{size / 1e6:.0f} MB, {time:.1f} s",
        f"`uv pip install` {peer_size / 1e6:.0f} MB (ratio {size / peer_size:.3f}), "
        f"{peer_time:.1f} s (ratio {time / peer_time:.2f})",
    )
    yield (
        "The same, second run",
        f"{second_size} bytes, {second_time:.2f} s",
        f"3 catalogued op packages {like_time:.2f} s (ratio {second_time / like_time:.2f})",
    )


def plan(work: Path, scratch: Path) -> Iterator[Row]:
    prefix = environment(work / "six-packages", SIX_PACKAGES)
    if not list(prefix.glob("lib/*/site-packages/tensorflow-2.18.0.dist-info")):
        subprocess.run([prefix / "bin/pip", "install", "--quiet", "tensorflow==2.18.0"], check=True)
    ours, check = Command([ABICHECK, "plan", prefix]), Command([ABICHECK, prefix], (1,))
    time, check_time, peer_time = seconds(
        ours, check, Command([prefix / "bin/pip", "check"], (0, 1))
    )
    yield (
        "`plan` for six broken op packages",
        f"{time:.2f} s, {megabytes(ours)[1]:.0f} MB resident",
        f"`pip check` {peer_time:.2f} s; `abicheck check`, with the plan, {check_time:.2f} s",
    )


def image(work: Path, scratch: Path) -> Iterator[Row]:
    """The healthy environment over this machine's Python and libraries. It needs umoci."""
    layout, prefix = work / "image", environment(work / "healthy", HEALTHY)
    if not layout.exists():
        system, name = scratch / "system", f"--image={scratch}/image:latest"
        libraries = [Path(sys.executable), *prefix.rglob("*.so")]
        listed = subprocess.run(["ldd", *libraries], capture_output=True, text=True, check=False)
        for path in set(re.findall(r"(/\S+) \(0x", listed.stdout)):
            if path.startswith(str(prefix)):
                continue
            (system / path[1:]).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, system / path[1:])
        python = Path(sys.executable).resolve()
        (system / python.parent.relative_to("/")).mkdir(parents=True, exist_ok=True)
        shutil.copy(python, system / python.relative_to("/"))
        for alias in python.parent.glob("python*"):  # The venv leads to it through one of these.
            if alias.is_symlink():
                shutil.copy(alias, system / alias.relative_to("/"), follow_symlinks=False)
        for step in (
            ["init", f"--layout={scratch}/image"],
            ["new", name],
            ["insert", name, str(system), "/"],
            ["insert", name, str(prefix), "/opt/venv"],
            ["config", name, "--config.env=PATH=/opt/venv/bin"],
            ["gc", f"--layout={scratch}/image"],
        ):
            subprocess.run(["umoci", *step], check=True)
        shutil.move(scratch / "image", layout)
    layers = [blob for blob in layout.glob("blobs/*/*") if blob.stat().st_size > 100_000]
    ours = Command([ABICHECK, layout, "--require-ops"])
    time, peer_time = seconds(ours, Command(["gzip", "-t", *layers]), runs=3)
    yield (
        f"The healthy environment as an image, {sum(it.stat().st_size for it in layers) >> 20} MB",
        f"{time:.1f} s, {megabytes(ours)[1]:.0f} MB resident",
        f"`gzip -t` on its layers {peer_time:.1f} s (ratio {time / peer_time:.2f})",
    )


def hook(work: Path, scratch: Path) -> Iterator[Row]:
    pythons = [scratch / name / "bin/python" for name in ("hooked", "plain")]
    for python in pythons:
        venv.create(python.parents[1], symlinks=True)
    subprocess.run(
        [ABICHECK, "hook", "install", "--python", pythons[0]], check=True, capture_output=True
    )
    hooked, plain = seconds(*(Command([python, "-c", "pass"]) for python in pythons), runs=400)
    yield (
        "Python's start with the hook",
        f"{hooked * 1e3:.2f} ms",
        f"without {plain * 1e3:.2f} ms (cost {(hooked - plain) * 1e3:.2f} ms)",
    )


def explain(work: Path, scratch: Path) -> Iterator[Row]:
    failure = "/site-packages/op/_op.so: undefined symbol: _ZN3tsl5mutex6unlockEv"
    progress = "tensorflow INFO step 18220 loss=0.31 accuracy=0.91 examples/s=2210"
    for label, every in (("`explain`, 200 MB log", 10_000), ("The same, every line a failure", 1)):
        log = scratch / "job.log"
        lines = (
            f"12:00:{n % 60:02} [rank {n % 64}] {progress if n % every else failure}\n"
            for n in range(10_000)
        )
        block = "".join(lines)
        log.write_text(block * (200_000_000 // len(block) + 1))
        ours = Command([ABICHECK, "explain", log], (1,))
        grep = Command(["sh", "-c", f"grep 'undefined symbol' {shlex.quote(str(log))} | wc -l"])
        time, peer_time = seconds(ours, grep, runs=3)
        yield (
            label,
            f"{time:.1f} s, {megabytes(ours)[1]:.0f} MB resident",
            f"`grep` {peer_time:.2f} s",
        )


def main() -> None:
    environments = (healthy, healthy_pytorch, scaling, growth, snapshots)
    others = (diagnosis, wheel_gate, lock_file, fetch, plan, image, hook, explain)
    cases = {case.__name__: case for case in (*environments, *others)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder to keep downloads in")
    parser.add_argument("--only", action="append", choices=cases)
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    print("| Case | abicheck | Beside it |\n|---|---|---|")
    for name in arguments.only or cases:
        with tempfile.TemporaryDirectory() as scratch:
            for row in cases[name](arguments.work.resolve(), Path(scratch)):
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
