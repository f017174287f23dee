"""Installs the distributions in native_packages.txt, breaks them, and imports them for real."""

import csv
import os
import re
import shutil
import subprocess
from functools import cache, cached_property
from pathlib import Path

from support import downloads
from support.tools import need

PYTHON = "3.11"
OTHER_PYTHON = "3.10"
TWINS = [  # Each pair installs into one folder.
    ("opencv-python-headless", "opencv-contrib-python-headless", "cv2"),
    ("opencv-python", "opencv-python-headless", "cv2"),
    ("onnxruntime", "onnxruntime-openvino", "onnxruntime"),
    ("pygame", "pygame-ce", "pygame"),
    ("rdkit-pypi", "rdkit", "rdkit"),
    ("polars==1.20.0", "polars-lts-cpu==1.20.0", "polars"),
]
# A folder with nothing left in it still imports, as a namespace.
_IMPORT = "import os, {0}; assert {0}.__file__, 'an empty module'; os._exit(0)"
_GLIBC = re.compile(r"/(ld-linux.*|lib(c|m|dl|rt|pthread|util|mvec|resolv|nsl|anl))\.so")


def _read_list():
    """Returns the module of each distribution, by the part of the list that it is in."""
    parts = {}
    for line in Path(__file__).with_suffix(".txt").read_text().splitlines():
        if line.startswith("["):
            part = parts.setdefault(line.strip("[]"), {})
        elif line and not line.startswith("#"):
            name, _, module = line.partition(" ")
            part[name] = module or name.replace("-", "_")
    return parts


PARTS = _read_list()
MODULES = {name: module for part in PARTS.values() for name, module in part.items()}


def normalised(name):
    return re.sub(r"[-_.]+", "-", name).lower()


class Venv:
    """uv links its files from a cache, so a test may delete one but must not write to it."""

    def __init__(self, prefix, *requirements):
        self.prefix = prefix
        self.python = prefix / "bin/python"
        self.site = prefix / f"lib/python{PYTHON}/site-packages"
        base = downloads.need_python(PYTHON)
        subprocess.run([*downloads.UV, "venv", "--quiet", "--python", base, prefix], check=True)
        self.install(*requirements)

    def uv(self, action, *arguments):
        command = [*downloads.UV, "pip", action, "--quiet", "--python", self.python, *arguments]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    def install(self, *arguments):
        self.uv("install", "--only-binary=:all:", *arguments)

    def replace_for_other_python(self, name):
        """The newest release for that Python may need other packages, which are for this one."""
        for_other = [name, "--no-deps", f"--python-version={OTHER_PYTHON}"]
        self.uv("uninstall", name)
        self.install(*for_other)
        pin = f"{name}=={self.version(name)}"
        self.uv("uninstall", name)
        self.install(pin)
        self.uv("uninstall", name)
        self.install(*for_other)

    @property
    def records(self):
        """The RECORD of each distribution."""
        paths = self.site.glob("*.dist-info/RECORD")
        return {normalised(path.parent.name.partition("-")[0]): path for path in paths}

    def version(self, name):
        return self.records[name].parent.stem.partition("-")[2]

    def libraries(self, name):
        with open(self.records[name], newline="") as record:
            files = [row[0] for row in csv.reader(record)]
        return sorted(self.site / file for file in files if re.search(r"\.so(\.\d+)*$", file))

    def failure(self, module, root=None):
        """Returns None if the import works, and else the end of what Python says."""
        command = [need("chroot"), root] if root else []
        command += [self.python, "-B", "-c", _IMPORT.format(module)]
        ran = subprocess.run(command, capture_output=True, text=True, cwd="/", check=False)
        return f"status {ran.returncode}: {ran.stderr.strip()[-1500:]}" if ran.returncode else None

    def system_libraries(self, name):
        """Those that its libraries link, other than glibc's and any that Python's modules link."""
        paths = _linked_by(*self.libraries(name)) - _linked_by(*self._files_of_python)
        outside = [path for path in paths if not path.startswith(str(self.prefix))]
        return sorted(path for path in outside if not _GLIBC.search(path))

    def as_root(self, root, without):
        """Fills a folder with all that the venv needs to run, but for one system library."""
        libraries = [path for name in self.records for path in self.libraries(name)]
        python, *modules = self._files_of_python
        files = {python, *_linked_by(python, *modules, *libraries)} - {without}
        for path in (*files, os.readlink(self.python), "/etc/debian_version"):
            if not path.startswith(str(self.prefix)) and os.path.exists(path):
                (root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(path, root / path[1:])
        unused = shutil.ignore_patterns("site-packages", "test", "config-*")
        stdlib = self._stdlib
        shutil.copytree(stdlib, root / stdlib[1:], ignore=unused, dirs_exist_ok=True)
        inside = root / self.prefix.relative_to("/")
        shutil.copytree(self.prefix, inside, symlinks=True, copy_function=os.link)
        for folder in ("tmp", "dev"):
            (root / folder).mkdir(exist_ok=True)
        (root / "dev/null").touch()
        return root

    @cached_property
    def _stdlib(self):
        ask = "import sysconfig; print(sysconfig.get_path('stdlib'), end='')"
        return subprocess.check_output([self.python, "-c", ask], text=True)

    @cached_property
    def _files_of_python(self):
        return [os.path.realpath(self.python), *Path(self._stdlib).glob("lib-dynload/*.so")]


@cache
def _linked_by(*libraries):
    command = [need("ldd"), *libraries]
    listed = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    return set(re.findall(r"(/\S+) \(0x", listed))
