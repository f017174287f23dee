"""Logs in which the loader's message is hidden or absent, or does not tell the whole story."""

import re
import subprocess

import pytest

import abicheck_ops
from support.command import abicheck
from support.lab import real_dlopen

SITE = "/env/lib/python3.11/site-packages"
ABSENT = "cannot open shared object file: No such file or directory"
OLD_ERROR = "_ZN3c105ErrorC2ENS_14SourceLocationESs"
UP_TO_2_8 = "_ZNK3c106SymInt6sym_neERKS0_"
NMS = "RuntimeError: operator torchvision::nms does not exist"


def only_failure(*lines):
    (failure,) = abicheck_ops.explain(text="\n".join(lines)).failures
    return failure


def said(failure):
    return " ".join([failure.message, *(f"{fix.text} {fix.command}" for fix in failure.fixes)])


# A package's own message

TORCHCODEC = "RuntimeError: Could not load libtorchcodec. Likely causes:"
NO_FFMPEG = [f"FFmpeg version {major}: libavutil.so.{52 + major}: {ABSENT}" for major in (7, 5, 4)]


def test_libraries_that_are_tried_in_turn_make_one_failure():
    failure = only_failure(TORCHCODEC, *NO_FFMPEG)
    assert (failure.package, "install FFmpeg" in said(failure)) == ("torchcodec", True)


@pytest.mark.parametrize(
    "error",
    [f"libnppicc.so.12: {ABSENT}", f"{SITE}/torchcodec/a6.so: undefined symbol: {UP_TO_2_8}"],
)
def test_the_loaders_message_within_a_packages_own_is_the_failure(error):
    failure = only_failure(TORCHCODEC, *NO_FFMPEG, f"FFmpeg version 6: {error}")
    assert failure.package == "torchcodec"
    assert failure.kind in ("missing-library", "undefined-symbol")
    assert "FFmpeg" not in said(failure)


# Crashes


def crash_log(plain, program):
    command = [plain.python, "-X", "faulthandler", "-c", program]
    ran = subprocess.run(command, capture_output=True, text=True, check=False)
    assert ran.returncode < 0
    return ran.stderr.replace(str(plain.lab.root), "/elsewhere")


@pytest.mark.parametrize(
    ("body", "words"), [("*(volatile int *) 0 = 0", "fault"), ("abort()", "abort")]
)
def test_a_real_crash_at_import(plain, body, words):
    plain.module("table/_core", body=body)
    plain.own()
    failure = only_failure(crash_log(plain, "import table"))
    assert failure.kind == "crash"
    assert f"{words} while it imported table" in failure.message


def test_a_crash_after_the_imports_is_no_known_failure(plain):
    plain.own(init="import ctypes\ndef run(): ctypes.string_at(0)")
    result = abicheck("explain", input=crash_log(plain, "import table; table.run()"))
    assert result.returncode == 0
    assert "crashed with a segmentation fault" in result.stdout


def test_a_crash_in_a_package_that_holds_llvm(plain):
    plain.module("triton/_core", body="abort()")
    plain.own("triton")
    log = crash_log(plain, "import triton") + "\nExtension modules: llvmlite.a, b (total: 2)"
    assert "llvmlite had been loaded" in only_failure(log).message


def test_a_crash_after_a_typed_import():
    failure = only_failure(">>> import mylib", "Segmentation fault (core dumped)")
    assert "while it imported mylib" in failure.message


@pytest.mark.parametrize(("version", "packages"), [("0.7.0", ["torchcodec"]), ("0.8.1", [])])
def test_a_crash_with_only_the_versions_to_go_on(version, packages):
    log = f"Aborted (core dumped)\ntorch==2.9.1\ntorchvision==0.24.1\ntorchcodec=={version}"
    assert [it.package for it in abicheck_ops.explain(text=log).failures] == packages


def test_a_crash_that_follows_from_another_failure():
    failure = only_failure("File already exists in database: a.proto", "Aborted (core dumped)")
    assert failure.kind == "registered-twice"


# Caches


@pytest.mark.parametrize(
    ("folder", "rest"),
    [
        ("/home/me/.cache/torch_extensions/py311_cu121", "adam/adam.so"),
        ("/scratch/torch_extensions/py39_cpu", "a/a.so"),
        ("/tmp/torchinductor_me", "ab/cd.so"),
        ("/root/.triton/cache", "0f/cuda_utils.so"),
        ("/root/.cache/flashinfer", "90/cached_ops/a/a.so"),
    ],
)
def test_a_stale_cache(folder, rest):
    failure = only_failure(f"ImportError: {folder}/{rest}: undefined symbol: {UP_TO_2_8}")
    assert [fix.command for fix in failure.fixes] == [f"rm -rf {folder}"]


@pytest.mark.parametrize(
    "path", ["/src/torch_extensions/py3_ops/op.so", "/root/.triton/cache/../../work/op.so"]
)
def test_no_other_folder_is_to_be_deleted(path):
    assert "rm -rf" not in said(only_failure(f"{path}: undefined symbol: {UP_TO_2_8}"))


def test_a_cached_extension_that_needs_an_earlier_cuda():
    failure = only_failure(
        "Using /home/me/.cache/torch_extensions/py310_cu121 as PyTorch extensions root...",
        f'  File "{SITE}/torch/utils/cpp_extension.py", line 9, in _import_module_from_library',
        f"ImportError: libcudart.so.11.0: {ABSENT}",
    )
    assert failure.fixes[0].command == "rm -rf /home/me/.cache/torch_extensions/py310_cu121"


# Builds

FLASH_ATTN = f"{SITE}/flash_attn_2_cuda.so: undefined symbol: {OLD_ERROR}"


@pytest.mark.parametrize(
    "host", ["PyTorch version: 2.6.0+cu126", "pytorch   2.6.0   cuda126_py311_300   conda-forge"]
)
def test_a_build_with_another_string_abi_than_pypis(host):
    message = only_failure(host, FLASH_ATTN).message
    assert "which has the new one, unlike PyPI's build" in message


def test_the_wheel_to_look_for_has_that_builds_string_abi():
    assert "cu12torch2.6cxx11abiTRUE" in said(only_failure("torch==2.6.0+cu126", FLASH_ATTN))
    assert "the new one" not in said(only_failure("torch==2.6.0+cu124", FLASH_ATTN))


def test_the_same_releases_in_builds_that_differ():
    failure = only_failure("torch==2.7.0+cpu", "torchvision==0.22.0", NMS)
    assert failure.codes == ("host-variant",)
    assert failure.fixes[1].command.endswith("/whl/cpu torchvision==0.22.0+cpu")


# Packages outside the catalog


@pytest.mark.parametrize(
    "listing",
    [
        "torch        2.9.0\nsgl-kernel   0.3.4",
        "sgl_kernel==0.3.4\ntorch==2.9.0",
        "[pip3] sgl-kernel==0.3.4\n[pip3] torch==2.9.0",
        "Name: sgl-kernel\nVersion: 0.3.4\n---\nName: torch\nVersion: 2.9.0",
        "sgl-kernel @ file:///w/sgl_kernel-0.3.4-cp39-abi3-linux_x86_64.whl\ntorch==2.9.0",
    ],
)
def test_each_kind_of_listing(listing):
    failure = only_failure(listing, f"{SITE}/sgl_kernel/ops.so: undefined symbol: {UP_TO_2_8}")
    assert "shows sgl-kernel 0.3.4" in failure.message
    assert "made for torch 2.9.0" in failure.fixes[1].text
    assert failure.fixes[1].command == "abicheck plan --fetch"


def test_a_version_that_names_another_framework_release():
    error = f"{SITE}/torch_scatter/_a.so: undefined symbol: {UP_TO_2_8}"
    failure = only_failure("torch==2.9.0", "torch_scatter==2.1.2+pt25cu121", error)
    assert "It is for PyTorch 2.5" in failure.message


# The loader's own messages


@pytest.mark.parametrize("folder", ["o'neil", "a,b", "run[1]", "[1]", "my env (old)"])
def test_a_path_is_not_cut(lab, folder):
    op = lab.library("op.so", "void gone(void); void f(void) { gone(); }")
    path = lab.write(f"{folder}/op.so", op.read_bytes())
    error = real_dlopen(path)[1]
    for form in ("{}", "OSError: {}", "caused by: ['{}']", "12:00,rank0,{}", "[rank0] {}"):
        assert only_failure(form.format(error)).library == str(path)
    needs = f"libc.so.6: version `GLIBC_2.99' not found (required by {path})"
    assert only_failure(needs).library == str(path)


def test_a_system_library_that_lacks_its_siblings_symbol():
    failure = only_failure("/usr/lib/x86_64-linux-gnu/libuct.so.0: undefined symbol: ucs_flags")
    assert "system library" in failure.message
    assert "rebuild" not in said(failure)


def test_with_no_versions_it_names_none_that_may_be_far_from_the_users():
    assert not re.search(r"==\d", said(only_failure(NMS)))
    error = f"{SITE}/torchvision/_C.so: undefined symbol: {OLD_ERROR}"
    assert not re.search(r"==\d", said(only_failure(error)))


def test_it_ends_with_one_command_for_all_the_failures():
    errors = [f"{SITE}/{top}/a.so: undefined symbol: {UP_TO_2_8}" for top in ("one", "two")]
    text = abicheck("explain", input="\n".join(errors)).stdout
    assert text.endswith(f"    abicheck check {SITE}\n")
    assert text.count("abicheck check") == 1
