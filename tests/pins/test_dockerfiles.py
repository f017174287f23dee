"""Dockerfiles, as far as the Pins and the omissions that they give."""

import textwrap

import pytest

from abicheck_ops.environments.stack import Place, Target
from abicheck_ops.errors import InputError
from abicheck_ops.files.root import Root
from abicheck_ops.pins.formats import dockerfile
from abicheck_ops.pins.reading import pins_for, read_locks
from abicheck_ops.pins.recognition import format_of
from abicheck_ops.versions import Channel

TARGET = Target("x86_64", ("3.11",))
CPU = "https://download.pytorch.org/whl/cpu"


def read(lab, text, name="Dockerfile"):
    text = textwrap.dedent(text).lstrip("\n")
    return read_locks(Root({}), str(lab.write(name, text)))


def built(lab, *instructions):
    """Returns the one Lock of a plain image. The instructions start at line 2."""
    (lock,) = read(lab, "\n".join(["FROM python:3.11-slim", *instructions])).values()
    return lock


def spelled(lock):
    return [str(pin) for pin in pins_for(lock, TARGET)]


def by_label(locks):
    return {label: spelled(lock) for label, lock in locks.items()}


def omitted(lock):
    return [(omission.place.line, omission.text) for omission in lock.omissions]


def test_names():
    for name in ("Dockerfile", "Dockerfile.gpu", "gpu.Dockerfile", "Containerfile", "Dockerfile-a"):
        assert format_of(f"docker/{name}") is dockerfile.FORMAT
    assert format_of("Dockerfile.dockerignore") is None
    assert format_of("dockerfile-requirements.txt") is not dockerfile.FORMAT


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", " \n"])
@pytest.mark.parametrize("escape", ["\\", "`"])
def test_each_pin_has_its_own_line_and_its_command(lab, encoding, line_end, escape):
    lines = [
        f"# escape={escape}",
        "from --platform=linux/arm64 python:3.10",
        f"RUN --mount=type=cache,target=/root/.cache {escape}",
        f"    pip3 install --no-cache-dir {escape}",
        "    # a comment",
        "",
        f"    torch==2.4.0 {escape}",
        f"    'numpy<2' && {escape}",
        "    python -m pip install -U --no-deps torchvision",
        'RUN ["pip", "uninstall", "-y", "numpy"]',
    ]
    path = lab.write("Dockerfile", line_end.join(lines).encode(encoding))
    lock = read_locks(Root({}), str(path))[""]
    pins = pins_for(lock, TARGET)
    assert [(str(pin), pin.place.line, pin.command.number) for pin in pins] == [
        ("torch==2.4.0", 7, 0),
        ("numpy<2", 8, 0),
        ("torchvision", 9, 1),
        ("numpy", 10, 2),
    ]
    assert (pins[2].command.upgrades, pins[2].command.resolves) == (True, False)
    assert [pin.command.uninstalls for pin in pins] == [False, False, False, True]
    assert (list(map(str, lock.pythons)), lock.architecture) == (["==3.10.*"], "aarch64")
    assert (lock.is_locked, lock.omissions) == (False, [])


def test_variables(lab):
    lock = read(
        lab,
        """
        ARG PYTHON=3.12
        ARG TORCH=2.5.1
        ARG HIDDEN=1
        FROM python:${PYTHON}-slim
        ARG TORCH
        ARG VISION
        ENV OPTIONS --no-deps --pre
        ENV A="a==1 b==2" C=c
        ARG C=ignored
        RUN export D=d; pip install $OPTIONS torch==$TORCH torchvision==${VISION:-0.20.1} $A $C $D
        RUN pip install e==${HIDDEN} f $D
        """,
    )[""]
    assert spelled(lock) == ["torch==2.5.1", "torchvision==0.20.1", "a==1", "b==2", "c", "d", "f"]
    assert omitted(lock) == [
        (11, "the value of $D is not known"),
        (11, "the value of $HIDDEN is not known"),
    ]
    assert str(lock.pythons[0]) == "==3.12.*"


def test_an_unknown_install_takes_the_place_of_an_earlier_pin(lab):
    lock = built(lab, "RUN pip install torch==2.0.0 numpy", "RUN pip install torch==$VERSION")
    assert spelled(lock) == ["numpy"]


def test_a_pattern_of_wheels_takes_the_place_of_an_earlier_pin(lab):
    lock = built(lab, "RUN pip install flash-attn==2.0 a", "RUN pip install w/flash_attn-*.whl")
    assert spelled(lock) == ["a"]
    assert omitted(lock) == [(3, "which wheel w/flash_attn-*.whl stands for is not known")]


@pytest.mark.parametrize(
    ("script", "expected", "is_sure"),
    [
        ("apt-get update && curl -s x | sh && pip install a; pip install b", ["a", "b"], True),
        ('if [ "$GPU" = 1 ]; then pip install a; else pip install b; fi', ["a"], True),
        ('[ "$GPU" = 0 ] && pip install a || pip install b', ["b"], True),
        ("case $GPU in 0) pip install a;; *) pip install b;; esac", ["b"], True),
        ("for name in a b; do pip install $name; done", ["a", "b"], True),
        ("pip install a==2.4.* b[gpu]", ["a==2.4.*", "b"], True),
        ("which python && pip install a", ["a"], True),
        ("rm x || true && pip install a || echo failed", ["a"], True),
        ("sudo -H env A=1 bash -euo pipefail -c 'pip install a'", ["a"], True),
        ("echo pip install a; pip download b; pip install --dry-run c", [], True),
        ("pip install a || pip install b", ["a"], False),
        ("if nvidia-smi; then pip install a; fi; pip install b", ["b"], False),
        ("if python -c 'import a'; then pip install a; fi", [], False),
        ("[ -f x ] && pip install a; true", [], False),
        ('if [ "$UNSET" = 1 ]; then pip install a; else pip install b; fi', [], False),
        ("case $(nproc) in 1) pip install a;; esac", [], False),
        ("cat list | xargs -n 1 pip install", [], False),
        ("pip install $(cat list) dist/*.whl", [], False),
        ("pip install -e '.[gpu]'", [], False),
        ("pip install -r https://example.test/r.txt a", ["a"], False),
        ("python setup.py develop", [], False),
        ("bash install.sh", [], False),
        ("poetry install", [], False),
        ("pip install 'a", [], False),
    ],
)
def test_only_what_surely_runs_gives_pins(lab, script, expected, is_sure):
    lock = built(lab, "ARG GPU=1", f"RUN {script}")
    assert spelled(lock) == expected
    assert {line for line, _ in omitted(lock)} == (set() if is_sure else {3})


def test_a_test_of_the_processor_is_settled_for_each(lab):
    lock = read(
        lab,
        """
        FROM --platform=$TARGETPLATFORM python:3.11
        ARG TARGETARCH
        RUN if [ "$TARGETARCH" = arm64 ]; then pip install a; else pip install b; fi
        RUN case $(uname -m) in x86_64) pip install c;; esac
        """,
    )[""]
    on_arm = [pin.name for pin in pins_for(lock, Target("aarch64", ("3.11",)))]
    assert (spelled(lock), on_arm) == (["b", "c"], ["a"])
    assert (lock.architecture, lock.omissions) == (None, [])


def test_indexes_come_from_options_variables_and_settings(lab):
    lock = built(
        lab,
        "RUN pip config set global.index-url https://mirror.test/simple && pip install a",
        f"RUN PIP_INDEX_URL={CPU} pip install b && pip install c -i https://pypi.org/simple",
        f"ENV UV_EXTRA_INDEX_URL={CPU} UV_TORCH_BACKEND=cu126",
        "RUN uv pip install --system d",
    )
    a, b, c, d = pins_for(lock, TARGET)
    assert (a.indexes, b.indexes, c.indexes) == (("https://mirror.test/simple",), (CPU,), ())
    assert (d.indexes, d.command.indexes) == ((CPU, ""), (CPU, ""))
    assert (d.command.first_index_wins, d.command.torch_backend) == (True, "cu126")


def test_a_secret_variable_is_never_expanded(lab):
    lock = built(
        lab,
        "ARG API_TOKEN=hunter2",
        "ENV URL=https://example.test/$API_TOKEN/simple",
        "RUN pip install -i $URL a git+https://$API_TOKEN@example.test/b ./$API_TOKEN",
    )
    pins = pins_for(lock, TARGET)
    assert pins[0].indexes == ("https://example.test/${API_TOKEN}/simple",)
    assert "hunter2" not in repr((pins, lock.omissions))


def test_files_are_found_through_what_brought_them(lab):
    gpu = lab.write("requirements/gpu.txt", "-r base.txt\ntorch==2.4.0\n")
    lab.write("requirements/base.txt", "numpy\n")
    lab.write("requirements/bounds.txt", "numpy<2\n")
    lab.write("extra.txt", "a\n")
    lock = read(
        lab,
        """
        FROM python:3.11
        WORKDIR /app
        COPY requirements/ ./deps/
        COPY extra.txt /tmp/renamed.txt
        RUN cd deps && pip install -r gpu.txt -c /app/deps/bounds.txt -r /tmp/renamed.txt
        RUN --mount=type=bind,source=extra.txt,target=/x.txt uv pip sync --system /x.txt
        """,
        "docker/Dockerfile",
    )[""]
    numpy, torch, a, synced = pins_for(lock, TARGET)
    assert (numpy.name, torch.place, a.name) == ("numpy", Place(str(gpu), 2), "a")
    assert (synced.name, synced.command.replaces_all) == ("a", True)
    (bound,) = lock.constraints({})
    assert (str(bound), bound.command, lock.omissions) == ("numpy<2", torch.command, [])


@pytest.mark.parametrize(
    ("before", "is_known"),
    [
        ("RUN true", True),
        ("COPY *.txt ./", True),
        ("RUN git clone https://example.test/other .", False),
        ("COPY . .\nRUN sed -i /torch/d requirements.txt", False),
        ("COPY . .\nRUN grep -v torch other.txt > requirements.txt", False),
        ("COPY absent.txt requirements.txt", False),
    ],
)
def test_the_file_beside_it_is_not_taken_for_another(lab, before, is_known):
    lab.write("requirements.txt", "torch\n")
    lock = built(lab, before, "RUN pip install -r requirements.txt")
    assert (spelled(lock), bool(lock.omissions)) == (["torch"] * is_known, not is_known)


def test_the_build_may_start_at_the_top_of_the_repository_and_no_higher(lab):
    lab.write("project/.git/HEAD", "")
    lab.write("project/inside.txt", "a\n")
    lab.write("outside.txt", "b\n")
    text = "FROM python\nCOPY . .\nRUN pip install -r inside.txt -r outside.txt"
    assert by_label(read(lab, text, "project/tools/gpu/Dockerfile")) == {"": ["a"]}


def test_here_documents_and_written_files(lab):
    lock = read(
        lab,
        """
        FROM python:3.11
        ARG V=1
        COPY <<END /a.txt
        a==$V
        END
        RUN cat <<END > b.txt && echo c >> b.txt
        b
        END
        RUN <<END
        set -e
        pip install -r /a.txt \\
          -r b.txt d
        END
        RUN python <<END
        pip install x
        END
        RUN bash <<'END'
        pip install e
        END
        """,
    )[""]
    found = [(str(pin), pin.place.line) for pin in pins_for(lock, TARGET)]
    assert found == [("a==1", 4), ("b", 7), ("c", 6), ("d", 12), ("e", 18)]
    assert lock.omissions == []


def test_environments_are_not_mixed(lab):
    locks = read(
        lab,
        """
        FROM python:3.11
        ENV PATH=/opt/venv/bin:$PATH
        RUN pip install a && python -m venv /opt/venv && pip install b
        RUN python3.12 -m venv /x && /x/bin/pip install c && . /x/bin/activate && pip install d
        WORKDIR /app
        RUN uv venv --python 3.10 && uv pip install e && uv pip install --python /x/bin/python f
        RUN pip install --target /lambda g && pip install h
        """,
    )
    assert by_label(locks) == {
        "system": ["a"],
        "/opt/venv": ["b", "h"],
        "/x": ["c", "d", "f"],
        "/app/.venv": ["e"],
        "/lambda": ["g"],
    }
    pythons = [str(locks[label].pythons[0]) for label in ("/opt/venv", "/x", "/app/.venv")]
    assert pythons == ["==3.11.*", "==3.12.*", "==3.10.*"]


def test_a_virtual_environment_may_see_the_systems_packages(lab):
    script = "pip install a && python -m venv --system-site-packages /v && /v/bin/pip install b"
    assert spelled(read(lab, f"FROM python\nRUN {script}")["/v"]) == ["a", "b"]


def test_uv_keeps_to_its_pinned_python(lab):
    lock = built(lab, "RUN uv python pin 3.9", "RUN uv venv && uv pip install a")
    assert list(map(str, lock.pythons)) == ["==3.9.*"]


def test_conda(lab):
    file = lab.write("env.yml", "name: other\ndependencies:\n- numpy\n- pip: [b]\n")
    locks = read(
        lab,
        """
        FROM continuumio/miniconda3
        RUN conda create -yn job python=3.9 && \\
            conda install -n job -c pytorch pytorch==1.12.1 cudatoolkit=11.3
        SHELL ["conda", "run", "-n", "job", "/bin/bash", "-c"]
        RUN pip install a
        COPY env.yml .
        RUN conda env create -f env.yml && echo "conda activate other" >> ~/.bashrc
        SHELL ["/bin/bash", "--login", "-c"]
        RUN pip install c
        """,
    )
    assert by_label(locks) == {
        "job": ["torch==1.12.1", "cudatoolkit==11.3.*", "a"],
        "other": ["numpy", "b", "c"],
    }
    torch = pins_for(locks["job"], TARGET)[0]
    assert (torch.channel, torch.build, torch.place.line) == (Channel.CONDA, "cuda11.3", 3)
    assert (torch.indexes, str(locks["job"].pythons[0])) == (("pytorch", "defaults"), "==3.9.*")
    numpy, b, c = pins_for(locks["other"], TARGET)
    assert numpy.place == Place(str(file), 3)
    assert numpy.command.number < b.command.number < c.command.number


def test_stages(lab):
    locks = read(
        lab,
        """
        FROM python:3.11 AS base
        RUN pip install a
        FROM python:3.11 AS builder
        RUN pip install b
        FROM base AS gpu
        RUN pip install torch
        FROM python:3.11 AS lint
        RUN pip install ruff
        FROM base
        COPY --from=builder /wheels /wheels
        RUN pip install c
        """,
    )
    assert by_label(locks) == {"": ["a", "c"], "builder": ["b"], "gpu": ["a", "torch"]}


@pytest.mark.parametrize(
    ("install", "copy", "then"),
    [
        ("python -m venv /app/v && /app/v/bin/pip install", "/app /srv", "/srv/v/bin/pip"),
        ("pip install --prefix /install", "/install /usr/local", "pip"),
        ("pip install --user", "/root/.local /home/app/.local", "pip"),
        ("pip install", "/usr/lib/python3/dist-packages/ /usr/lib/python3/dist-packages/", "pip"),
        ("conda create -n job", "/opt/conda /opt/conda", "conda run -n job pip"),
        ("conda create -n job", "/opt/conda/envs/job /c/envs/job", "/c/envs/job/bin/pip"),
    ],
)
def test_a_copied_environment_goes_on_in_the_image(lab, install, copy, then):
    builder = f"FROM ours AS builder\nRUN {install} torch\n"
    locks = read(lab, f"{builder}FROM ubuntu\nCOPY --from=builder {copy}\nRUN {then} install a")
    assert by_label(locks) == {"": ["torch", "a"]}
    assert omitted(locks[""]) == [(1, "what the base image ours holds is not known")]


def test_packages_that_are_copied_over_others_are_checked_apart(lab):
    builder = "FROM python AS builder\nRUN pip install torch\n"
    image = "FROM python\nRUN pip install a\nCOPY --from=builder /usr/local /usr/local"
    locks = read(lab, builder + image)
    assert by_label(locks) == {"": ["a"], "builder": ["torch"]}
    assert [line for line, _ in omitted(locks[""])] == [5]


@pytest.mark.parametrize("folder", ["/app", "/app/.venv"])
def test_what_is_not_followed_in_a_copied_stage_is_still_told(lab, folder):
    builder = "FROM python AS builder\nRUN poetry install\n"
    lock = read(lab, f"{builder}FROM python\nCOPY --from=builder {folder} {folder}")[""]
    assert omitted(lock) == [(2, "poetry installs from poetry.lock, so check that file")]


def test_a_stage_that_installs_nothing_more_is_not_checked_again(lab):
    base = "FROM python AS base\nRUN pip install torch\nFROM base AS wheels\nRUN make\n"
    locks = read(lab, base + "FROM base\nCOPY --from=wheels /w /w\nRUN pip install a")
    assert by_label(locks) == {"": ["torch", "a"]}


def test_stages_cannot_multiply_the_pins_without_end(lab):
    names = " ".join(f"torch{number}" for number in range(1000))
    with pytest.raises(InputError, match="its commands are too many"):
        read(lab, f"FROM a AS base\nRUN pip install {names}\n" + "FROM base\n" * 200)


@pytest.mark.parametrize(
    ("image", "script", "python", "is_plain"),
    [
        ("docker.io/library/python:3.9.2-slim@sha256:ab", "true", "3.9", True),
        ("nvidia/cuda:12.1.0-devel-ubuntu22.04", "apt-get install python3-pip", "3.10", True),
        ("ubuntu:22.04", "apt-get install python3.11", None, True),
        ("ubuntu:22.04", "bash Miniconda3-latest-Linux-x86_64.sh -b", None, True),
        ("ubuntu:22.04", "python3.11 -m pip install b", "3.11", True),
        ("pytorch/pytorch:2.4.0-cuda12.1-cudnn9-runtime", "true", None, False),
        ("ours/python:3.11", "true", None, False),
    ],
)
def test_the_base_image(lab, image, script, python, is_plain):
    lock = read(lab, f"FROM {image}\nRUN {script}\nRUN pip install a")[""]
    assert list(map(str, lock.pythons)) == ([f"=={python}.*"] if python else [])
    note = (1, f"what the base image {image} holds is not known")
    assert omitted(lock) == ([] if is_plain else [note])


def test_uv_sync_points_to_its_lock_and_replaces_what_was_there(lab):
    lock = built(lab, "RUN pip install uv && uv venv && uv pip install a", "RUN uv sync --frozen")
    assert spelled(lock) == []
    assert omitted(lock) == [(3, "`uv sync` installs from uv.lock, so check that file")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: it has no FROM"),
        ("RUN true", "line 1: RUN comes before the first FROM"),
        ("FROM a\nRUN pip install a\n  b c", "line 3: 'b c' is not an instruction"),
        ("FROM a\nRUN\n", "line 2: RUN has nothing after it"),
        ("FROM a b\n", "line 1: FROM takes an image"),
        ("FROM a\nENV A='b\n", "line 2: ENV has a quote"),
        ("FROM a\nRUN <<END\ntrue\n", "line 2: no line ends its here-document"),
        ("FROM a\nRUN pip install torch=2", "line 2: 'torch=2' is not a requirement"),
        ("FROM a\nRUN f() { f; }; f", "line 2: its commands are too many, or nested too deep"),
    ],
)
def test_a_malformed_file_names_its_line(lab, text, message):
    with pytest.raises(InputError) as caught:
        read(lab, text)
    assert caught.value.path.endswith("/Dockerfile")
    assert caught.value.message.startswith(message)


def test_an_error_in_a_copied_file_names_it_as_it_is_here(lab):
    path = lab.write("r.txt", "a\nb=1\n")
    with pytest.raises(InputError) as caught:
        built(lab, "COPY r.txt /tmp/other.txt", "RUN pip install -r /tmp/other.txt")
    assert (caught.value.path, caught.value.message[:7]) == (str(path), "line 2:")
