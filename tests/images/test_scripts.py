"""The reading of an entrypoint, against the variables that a real shell gives its command."""

import json
import os
import random
import subprocess
import sys
import venv

import pytest

from abicheck_ops.files.mounted import MountedRoot
from abicheck_ops.files.trees import FolderTree
from abicheck_ops.images.manifests import Manifest
from abicheck_ops.images.shell.state import SEARCH_PATHS
from abicheck_ops.images.startup import read_startup
from support import downloads
from support.tools import need

SHOW = "import json, os; print(); print(json.dumps([os.getcwd(), dict(os.environ)]))"
RUN = '\nexec "$@"\n'


@pytest.fixture
def files(lab):
    venv.create("venv", symlinks=True)
    lab.write("bin/keep")
    os.symlink(os.path.realpath(sys.executable), "bin/python")
    lab.write("libs/a/lib/keep")
    lab.write("libs/b/lib/keep")
    lab.write("vars.env", "# settings\nLD_LIBRARY_PATH=/from/file\n")
    lab.write("parts/10.sh", '[ -n "$SKIP" ] && return\nexport PYTHONPATH=/ten\n')
    lab.write("parts/20.txt", "a banner, and (no script\n")
    lab.write("child", '#!/bin/sh\nexport PYTHONPATH="/child$1"\nshift\nexec "$@"\n').chmod(0o755)
    return lab


def read_and_real(lab, shell, script, **at_run_time):
    """abicheck's reading of this machine's files, and the real folder and variables."""
    lab.write("entry", f"#!{need(shell)}\n{script}").chmod(0o755)
    command = (f"{lab.root}/entry", "python", "-c", SHOW)
    folders = dict.fromkeys(os.path.dirname(need(name)) for name in (shell, "dirname", "env"))
    variables = {"PATH": ":".join([f"{lab.root}/bin", *folders]), "HOME": str(lab.root)}
    manifest = Manifest(
        (), (), "linux", "", variables, str(lab.root), str(os.getuid()), command, ()
    )
    startup = read_startup(MountedRoot(FolderTree("/"), "", variables, manifest.workdir), manifest)
    said = subprocess.check_output(command, env={**variables, **at_run_time}, text=True)
    return startup, *json.loads(said.splitlines()[-1])


def search_paths(variables):
    return {name: variables.get(name, "") for name in SEARCH_PATHS}


PORTABLE = [
    ". venv/bin/activate",
    ". ~/venv/bin/activate; deactivate",
    "export LD_LIBRARY_PATH=/a:$LD_LIBRARY_PATH",
    'LD_LIBRARY_PATH="/a${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"; export LD_LIBRARY_PATH',
    "LD_LIBRARY_PATH=/not/exported",
    "(export LD_LIBRARY_PATH=/sub); export PYTHONPATH=/piped | cat; LD_PRELOAD= true",
    'for d in "$HOME"/libs/*/lib; do export LD_LIBRARY_PATH="$d:$LD_LIBRARY_PATH"; done',
    "set -a; . ./vars.env; set +a; PYTHONPATH=/no",
    'HERE=$(cd "$(dirname "$0")" && pwd); export PYTHONPATH=$HERE/x:${0%/*}:${0##*/}',
    "if [ -d libs/c ]; then export PYTHONPATH=/c; elif test -f vars.env -a ! -x vars.env\nthen\n"
    "export PYTHONPATH=/b; else exit 1; fi",
    'case "$1" in\n-*) exit 2;;\npy*|x) export PYTHONPATH=/py ;;\n*) ;;\nesac',
    'add() { local to="$1"; export PYTHONPATH="$to:$PYTHONPATH"; }; to=/o; add /a; add "/b c$to"',
    "cat <<'END' >/dev/null\nexport PYTHONPATH=/quoted ' (\nEND\n# export PYTHONPATH=/comment",
    ': "${DIR:=/opt}"; cd libs && export PYTHONPATH=$DIR:$PWD:`pwd`',
    'set -- ./child /x "$@"',
    'exec env LD_LIBRARY_PATH=/env nice -n 1 "$@"',
    'LD_LIBRARY_PATH=/once "$@"; exit',
    'set -- --lib /l "$@"; while [ "$1" != python ]; do export PYTHONPATH=$1; shift; done',
    'python -c "" || exit 1; until python -c ""; do sleep 1; done; export PYTHONPATH=/after',
    "mkdir -p out && export PYTHONPATH=/made \\\n  LD_LIBRARY_PATH=/$(uname -m); unset PYTHONPATH",
    """exec sh -c '. venv/bin/activate && exec "$@"' name "$@" """,
]
BASH = [
    'exec 2>&1; export PYTHONPATH=/r; "$@"; exit',
    'if [ "${1:0:1}" = - ]; then set -- x "$@"; fi; export PYTHONPATH=/${1:2}; set -- "${@:1}"',
    'source "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/venv/bin/activate"',
    'if [[ $1 == py* && ! -z "$2" ]]; then declare -x PYTHONPATH=/a; PYTHONPATH+=:/b; fi',
    """shopt -s nullglob extglob
    declare -a PARTS=( "$HOME/parts"/*@(.txt|.sh) )
    function line { local i; for ((i=1; i<=$1; i++)); do echo -n "="; done; }
    for part in "${PARTS[@]}"; do
      case "${part}" in *.txt) cat "${part}";; *.sh) line 3; source "${part}";; esac
    done
    if [[ $# -eq 0 ]]; then exec /bin/bash; fi""",
    'echo "export PYTHONPATH=/rc" > /dev/null; BASH_ENV=parts/10.sh exec bash -c \'"$@"\' - "$@"',
]


@pytest.mark.parametrize(
    ("shell", "script"),
    [*(("dash", script) for script in PORTABLE), *(("bash", it) for it in PORTABLE + BASH)],
)
def test_a_script_that_files_settle(files, shell, script):
    startup, folder, variables = read_and_real(files, shell, script + RUN)
    assert search_paths(startup.variables) == search_paths(variables)
    assert (startup.workdir, startup.doubts) == (folder, {})


@pytest.mark.parametrize("options", [[], ["--relocatable"]])
def test_the_activate_script_of_uv(files, options):
    subprocess.run([*downloads.UV, "venv", "-q", "-p", sys.executable, *options, "uv"], check=True)
    startup, _, variables = read_and_real(files, "bash", "source uv/bin/activate" + RUN)
    assert (search_paths(startup.variables), startup.doubts) == (search_paths(variables), {})
    assert variables["PATH"].startswith(f"{files.root}/uv/bin:")


@pytest.mark.parametrize(
    ("script", "why"),
    [
        ("export LD_LIBRARY_PATH=$(python -c 'print(\"/x\")')/lib:/known", "OUTPUT"),
        ("if python -c ''; then export LD_LIBRARY_PATH=/x; fi", "TEST"),
        ("[ -e /proc/self/fd/99999 ] || export LD_LIBRARY_PATH=/x", "TEST"),
        ('eval "$(python -c \'print("export LD_LIBRARY_PATH=/x")\')"', "COMPUTED_CODE"),
        ("export $(grep -v '^#' vars.env | cat)", "OUTPUT"),
        ("echo export LD_LIBRARY_PATH=/x >> vars.env; . ./vars.env", "ABSENT"),
        ("export LD_LIBRARY_PATH=/lib$((32 * 2))", "EXPANSION"),
        ('while read -r x; do export LD_LIBRARY_PATH="/x"; done < vars.env', "TEST"),
        ("export LD_LIBRARY_PATH=/x; case a in a) ;& b) ;; esac", "SYNTAX"),
        ("f() { [ ${#1} = 900 ] || f x$1; }; f; export LD_LIBRARY_PATH=/x", "TOO_LONG"),
    ],
)
def test_a_script_that_they_do_not_settle_is_never_guessed(files, script, why):
    startup, _, variables = read_and_real(files, "bash", script + RUN)
    assert startup.doubts["LD_LIBRARY_PATH"].why.name == why
    read, real = (it.get("LD_LIBRARY_PATH", "").split(":") for it in (startup.variables, variables))
    assert set(filter(None, read)) <= set(real) != {""}
    assert ("/known" in read) == ("/known" in script)


def test_a_script_that_refuses_to_start_without_a_variable(files):
    guards = """
        die() { echo "$1" >&2; exit 1; }
        if [ -z "$MODEL" ]; then die "set MODEL"; fi
        [ -n "$MODEL" ] || exit 2
        export LD_LIBRARY_PATH=/x"""
    startup, _, variables = read_and_real(files, "dash", guards + RUN, MODEL="m")
    assert (search_paths(startup.variables), startup.doubts) == (search_paths(variables), {})

    choice = 'case "$MODEL" in m) export LD_LIBRARY_PATH=/x;; *) exit 1;; esac'
    startup, _, variables = read_and_real(files, "dash", choice + RUN, MODEL="m")
    assert startup.doubts["LD_LIBRARY_PATH"].why.name == "REFUSES"


def test_no_damaged_script_raises(files):
    generator = random.Random(0)
    root = MountedRoot(FolderTree(str(files.root)), "")
    doubted = 0
    for _ in range(1500):
        text = "\n".join(generator.sample(PORTABLE + BASH, 3)) + RUN
        for _ in range(generator.randrange(3)):
            start = generator.randrange(len(text))
            noise = generator.choice(["", "", *"\0\n\"'`$(){}[]<>|&;#=*~\\ "])
            text = text[:start] + noise + text[start + generator.randrange(6) :]
        manifest = Manifest((), (), "linux", "", {}, "/", "", ("bash", "-c", text), ())
        doubted += bool(read_startup(root, manifest).doubts)
    assert doubted > 300
