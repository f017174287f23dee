"""The cause and the fixes that `explain` gives for each kind of failure."""

import re

import pytest

import abicheck_ops
from abicheck_ops.explanations.advisers import ADVISERS
from abicheck_ops.logs.table import rows
from support.lab import real_dlopen

SITE = "/env/lib/python3.11/site-packages"
OLD_ERROR = "_ZN3c105ErrorC2ENS_14SourceLocationESs"
ABSENT = "cannot open shared object file: No such file or directory"

# A message for each row that has a pattern, its kind, and words that only the answer has.
MESSAGES = [
    ("ld.lld: error: undefined symbol: f(int)", "link-error", "build error"),
    ("op.cc:(.text+0x1): undefined reference to `f(int)'", "link-error", "definition of f(int)"),
    ("/usr/bin/ld: cannot find -lc10", "link-error", "abicheck flags --link"),
    (
        "torch==2.5.1\nwith CUDA capability sm_120 is not compatible with the current PyTorch\n"
        "RuntimeError: CUDA error: no kernel image is available for execution on the device",
        "gpu-arch",
        "whl/cu128 torch==2.7.1+cu128",
    ),
    ("Found GPU0 Tesla V100 which is of cuda capability 7.0.", "gpu-arch", "+cu126"),
    (
        "PyTorch version: 2.5.1\nGPU 0: NVIDIA H100 PCIe\nno kernel image is available",
        "gpu-arch",
        "TORCH_CUDA_ARCH_LIST='9.0'",
    ),
    ("The NVIDIA driver on your system is too old (found version 12020).", "gpu-driver", "12.2"),
    (
        "Loaded runtime CuDNN library: 8.9.2 but source was compiled with: 8.9.4.\n"
        "DNN library initialization failed",
        "cudnn-version",
        "install cuDNN 8.9.4",
    ),
    (
        "cuDNN version incompatibility: PyTorch was compiled  against (9, 1, 0) but found "
        "runtime version (9, 0, 0).",
        "cudnn-version",
        "unset LD_LIBRARY_PATH",
    ),
    (
        "Could not run 'my::op' with arguments from the 'CUDA' backend",
        "other-device",
        "build of my",
    ),
    (
        "was compiled to use AVX512F instructions, but these aren't available on your machine",
        "cpu-instructions",
        "a CPU that has AVX512F",
    ),
    ("File already exists in database: a/b.proto", "registered-twice", "protobuf twice"),
    (
        "Only a single TORCH_LIBRARY can be used to register the namespace my;",
        "registered-twice",
        "operators of my",
    ),
    ("ALREADY_EXISTS: Op with name ZeroOut", "registered-twice", "the op ZeroOut"),
    ("File system for s3 already registered", "registered-twice", "tensorflow-io"),
    (
        "PyTorch version: 2.2.1\nA module that was compiled using\nNumPy 1.x cannot be run",
        "numpy-abi",
        "pip install torch==2.3.1",
    ),
    (
        "numpy.dtype size changed, may indicate binary incompatibility. Expected 96 from C "
        "header, got 88 from PyObject",
        "numpy-abi",
        "'numpy<2'",
    ),
    (
        "xFormers was built for:\n    PyTorch 2.1.2+cu121 with CUDA 1201 (you have 2.4.0+cu121)",
        "version-mismatch",
        "pip install torch==2.4.0 xformers==0.0.27.post2",
    ),
    (
        "PyTorch and TorchAudio were compiled with different CUDA versions",
        "version-mismatch",
        "one index",
    ),
    (
        "The detected CUDA version (12.1) mismatches the version that was used to compile\n"
        "PyTorch (11.8).",
        "version-mismatch",
        "a CUDA 11.8 toolkit",
    ),
    (
        "Framework pytorch installed with version 1.9.0 but found version 1.10.0.",
        "version-mismatch",
        "--no-cache-dir",
    ),
    (
        "Python version mismatch: module was compiled for Python 3.8,",
        "version-mismatch",
        "use Python 3.8",
    ),
    (
        f"dlopen({SITE}/torch_sparse/_a.so, 0x0006): Symbol not found: __ZN3c105Error4whatEv",
        "undefined-symbol",
        "--no-binary torch-sparse torch-sparse",
    ),
    ("dlopen(/a.so, 2): symbol not found in flat namespace '_f'", "undefined-symbol", "macOS"),
    (
        "Symbol not found: _f\n  from: a.so (which was built for Mac OS X 12.3)",
        "undefined-symbol",
        "update macOS to 12.3",
    ),
    ("Illegal instruction (core dumped)", "cpu-instructions", "/proc/cpuinfo"),
    ("module was compiled against NumPy C-API version 0x12", "numpy-abi", "upgrade NumPy"),
    ("torch==2.9.1\nRuntimeError: Numpy is not available", "numpy-abi", "install NumPy"),
    ("GPU0 V100 which is of compute capability (CC) 7.0.", "gpu-arch", "+cu126"),
    ("ImportError: Extension horovod.torch has not been built: a.so", "missing-library", "rebuild"),
    ("Library not loaded: @rpath/libc10.dylib", "missing-library", "macOS"),
    ("OSError: [WinError 127] The specified procedure", "refused-library", "Visual C++"),
    (
        "torch 2.5.1\nRuntimeError: operator torchvision::nms does not exist",
        "missing-operator",
        "pip install torch==2.5.1 torchvision==0.20.1",
    ),
    ("No such operator torchaudio::info", "missing-operator", "abicheck catalog torchaudio"),
    (
        f'  File "{SITE}/vllm/_custom_ops.py", line 1, in f\n  File "{SITE}/torch/_ops.py"\n'
        "AttributeError: '_OpNamespace' '_C' object has no attribute 'rms_norm'",
        "missing-operator",
        "abicheck catalog vllm",
    ),
    ("Op type not registered 'CaseFoldUTF8' in binary", "missing-operator", "before the model"),
    (
        "PyTorch and torch_sparse were compiled with different CUDA versions. PyTorch has CUDA "
        "version 12.1 and torch_sparse has CUDA version 11.8.",
        "version-mismatch",
        "build for cu121",
    ),
    (
        "xFormers was built for:\n    PyTorch 2.3.0+cu118 with CUDA 1108 (you have 2.3.0+cpu)",
        "version-mismatch",
        "/whl/cu118 torch==2.3.0+cu118",
    ),
    (
        "DeepSpeed ops were compiled and installed with a different version than what is being "
        "used at runtime. Install torch version=2.1, Runtime torch version=2.3",
        "version-mismatch",
        "--no-deps deepspeed",
    ),
    (
        "Installed CUDA version 11.8 does not match the version torch was compiled with 12.1, "
        "unable to compile",
        "version-mismatch",
        "a CUDA 12.1 toolkit",
    ),
    (
        "flashinfer-cubin version (0.4.1) does not match flashinfer version (0.5.2).",
        "version-mismatch",
        "pip install flashinfer-cubin==0.5.2",
    ),
    (
        "flashinfer-jit-cache version (0.4.1+cu129) does not match flashinfer version (0.5.2).",
        "version-mismatch",
        "pip uninstall -y flashinfer-jit-cache",
    ),
    (
        "JAX plugin jax_cuda13_plugin version 0.8.0 is installed, but it is not compatible with "
        "the installed jaxlib version 0.7.2, so it will not be used.",
        "cpu-fallback",
        "jax-cuda13-plugin==0.7.2 jax-cuda13-pjrt==0.7.2",
    ),
    (
        "jaxlib is version 0.4.1, but this version of jax requires version >= 0.4.27.",
        "version-mismatch",
        "in one command",
    ),
    (
        "jaxlib version 0.6.2 is newer than and incompatible with jax version 0.5.0. Please",
        "version-mismatch",
        "pip install jax==0.6.2",
    ),
    ("RuntimeError: Unable to load cuSPARSE. Is it installed?", "cpu-fallback", "jax[cuda12]"),
    (
        "Outdated cuBLAS installation found.\nVersion JAX was built against: 120304",
        "cpu-fallback",
        "too old",
    ),
    (
        f"Failed to load library libonnxruntime_providers_cuda.so with error: libcudart.so.13: "
        f"{ABSENT}\nFailed to create CUDAExecutionProvider. Require cuDNN 9.*",
        "cpu-fallback",
        "was built for CUDA 13",
    ),
    (
        "Configured CUDA binary not found at /a/libbitsandbytes_cuda130.so",
        "version-mismatch",
        "no library for CUDA 13.0",
    ),
    (
        "Could not find the bitsandbytes CUDA binary at PosixPath('/a/libbitsandbytes_cuda126.so')",
        "version-mismatch",
        "no library for CUDA 12.6",
    ),
    (
        "Cannot find DGL C++ graphbolt library at /a/libgraphbolt_pytorch_2.3.1.so",
        "version-mismatch",
        "made for torch 2.3.1",
    ),
    (
        "Skipping import of cpp extensions due to incompatible torch version 2.8.0+cu128 for",
        "version-mismatch",
        "torchao==",
    ),
    (
        "k2 was built using PyTorch 2.4.0\nBut you are using PyTorch 2.5.1 to run it",
        "version-mismatch",
        "pip install torch==2.4.0",
    ),
    (
        "fairseq2 requires a CUDA 12.1 build of PyTorch 2.2.2, but the installed version is a "
        "CPU-only build of PyTorch 2.3.0. Either",
        "version-mismatch",
        "pip install torch==2.2.2",
    ),
    (
        "needs to work with PyTorch 2.5.*, but PyTorch 2.6.0+cpu is found.",
        "version-mismatch",
        "abicheck plan --fetch",
    ),
    (
        "Version mismatch: Open3D needs PyTorch version 2.2.*, but version 2.5.1 is installed!",
        "version-mismatch",
        "'torch==2.2.*'",
    ),
    (
        "MMCV==2.2.0 is used but incompatible. Please install mmcv>=2.0.0rc4, <2.2.0.",
        "version-mismatch",
        "needs mmcv>=2.0.0rc4,<2.2.0",
    ),
    ("ImportError: Numba needs NumPy 2.0 or less. Got NumPy 2.2.", "numpy-abi", "--upgrade numba"),
    ("RuntimeError: Failed to initialize FFmpeg extension.", "load-failed", "ffmpeg<7"),
    ("ModuleNotFoundError: No module named 'mmcv._ext'", "missing-module", "without compiling"),
    ("libcublas.so.*[0-9] not found in the system path ['/a']", "load-failed", "dependencies"),
    ("Library libcublas.so.12 is not found or cannot be loaded", "missing-library", "CTranslate2"),
    ("Unable to load any of {libcudnn_ops.so.9.1.0, libcudnn_ops.so}", "cudnn-version", "nvidia/"),
    ("RuntimeError: Not compiled with GPU support.", "other-device", "FORCE_CUDA=1"),
    ("nms_impl: implementation for device cuda:0 not found.", "other-device", "mmcv has no"),
    ("RuntimeError: Error building extension 'fused_adam'", "build-error", "nothing was loaded"),
    (
        f"torch==2.9.0\nCould not load this library: {SITE}/torchaudio/lib/libtorchaudio.so",
        "load-failed",
        "torchaudio==2.9.0",
    ),
    (
        "An issue occurred while importing 'torch-sparse'.",
        "load-failed",
        "--no-binary torch-sparse",
    ),
    ("torchtext C++ extension is not available.", "load-failed", "abicheck catalog torchtext"),
    (
        "Error loading shared library ld-linux-x86-64.so.2: No such file or directory "
        "(needed by /a/b.so)",
        "missing-library",
        "built for glibc",
    ),
    (
        "Error loading shared library libgomp.so.1: No such file or directory (needed by /a/b.so)",
        "missing-library",
        "Alpine",
    ),
    ("Error relocating /a/b.so: __strftime_l: symbol not found", "undefined-symbol", "musllinux"),
]


def only_failure(log):
    (failure,) = abicheck_ops.explain(text=log).failures
    return failure


def said(failure):
    return " ".join([failure.message, *(f"{fix.text} {fix.command}" for fix in failure.fixes)])


def commands(failure):
    return [it.command for it in failure.fixes if it.command and it.command.startswith("pip")]


@pytest.mark.parametrize(("log", "kind", "words"), MESSAGES)
def test_a_known_message(log, kind, words):
    failure = only_failure(log)
    assert words not in log
    assert failure.kind == kind
    assert words in said(failure)


@pytest.mark.parametrize(
    "row",
    [row for row in rows() if not (row.harmless or row.needs_finding)],
    ids=lambda it: it.words,
)
def test_every_row_is_whole_and_is_tried(row):
    assert row.cause
    assert row.fixes or row.cache or row.advice in ADVISERS
    assert [row.words, row.refusal, row.symbol, row.library, row.cache].count("") == 4
    if row.pattern:
        assert any(row.message.search(log) for log, _, _ in MESSAGES)
    elif row.words:
        failure = only_failure(row.words)
        assert failure.kind == row.kind
        assert [fix for fix in failure.fixes if not re.match("abicheck check", fix.command or "")]


@pytest.mark.parametrize(
    ("library", "symbol", "words"),
    [
        ("torch/lib/libtorch_cpu.so", "iJIT_NotifyEvent", "conda install mkl=2024.0"),
        ("torch/lib/libtorch_cuda.so", "ncclCommRegister", "unset LD_LIBRARY_PATH"),
        ("nvidia/cublas/lib/libcublas.so.12", "f, version libcublasLt.so.12", "two usual reasons"),
        ("a/b.so", "f, version libtiff.so.5", "should come from libtiff.so.5"),
        ("a/b.so", "_ZSt28__throw_bad_array_new_lengthv", "newer GCC"),
        ("a/b.so", "PyObject_CallOneArg", "another version of Python"),
        ("a/b.so", "_Z7forwardRKN2at6TensorE", "left out the file that defines it"),
        ("a/b.so", "_ZN9perftools8gputools6Stream4InitEv", "StreamExecutor"),
        ("tensorflow/core/kernels/k.so", "_ZN10tensorflow8OpKernel4GoneEv", "two installations"),
        ("horovod/a.so", "_ZN10tensorflow12OpDefBuilder4AttrESs", "HOROVOD_WITH_TENSORFLOW=1 pip"),
        ("a/b.so", "_ZN10tensorflow8internal21CheckOpMessageBuilder9NewStringEv", "CXX11_ABI=0"),
    ],
)
def test_what_a_symbol_reveals(library, symbol, words):
    assert words in said(only_failure(f"{SITE}/{library}: undefined symbol: {symbol}"))


def test_the_versions_to_install_keep_one_side_or_the_other():
    error = f"{SITE}/torchtext/lib/libtorchtext.so: undefined symbol: "
    error += "_ZN5torch3jit17parseSchemaOrNameERKSs"
    failure = only_failure(f"torch==2.4.0\ntorchtext==0.18.0\n{error}")
    assert (failure.package, "torchtext==0.18.0" in failure.needed_by) == ("torchtext", True)
    assert commands(failure) == ["pip install torch==2.3.1 torchtext==0.18.0"]
    assert "string ABI" not in failure.message  # Both have the old one.

    error = f"{SITE}/torchvision/image.so: undefined symbol: {OLD_ERROR}"
    assert commands(only_failure(f"torch==2.7.0+cu126\ntorchvision==0.16.2\n{error}")) == [
        "pip install torch==2.7.0 torchvision==0.22.0",
        "pip install torch==2.1.2 torchvision==0.16.2 'numpy<2'",
    ]


@pytest.mark.parametrize(
    "host",
    [
        "pytorch  2.7.0  py3.11_cuda12.6  pytorch",
        "- pytorch=2.7.0=py3.11_0",
        "C:\\Lib\\site-packages\\a.py\ntorch==2.7.0+cu126",
    ],
)
def test_a_framework_from_elsewhere_is_not_replaced_by_pypis(host):
    failure = only_failure(f"{host}\n{SITE}/torchvision/image.so: undefined symbol: {OLD_ERROR}")
    assert "torchvision 0.22.0 from the same" in said(failure)
    assert not commands(failure)
    too_old = "The NVIDIA driver on your system is too old (found version 11040)"
    failure = only_failure(f"{host}\n{too_old}")
    assert ("builds for CUDA 11.8" in said(failure), commands(failure)) == (True, [])


def test_a_build_from_pytorchs_index_is_kept():
    log = f"torch==2.7.0+cpu\n{SITE}/torchvision/image.so: undefined symbol: {OLD_ERROR}"
    assert commands(only_failure(log))[0].endswith("/whl/cpu torchvision==0.22.0+cpu")


def test_only_releases_for_the_logs_python_are_advised():
    error = "site-packages/tensorflow_addons/a.so: undefined symbol: _ZN3tsl5mutex6unlockEv"
    assert "addons==0.23.0" in commands(only_failure(f"/lib/python3.11/{error}"))[0]
    assert "addons==0.21.0" in commands(only_failure(f"/lib/python3.8/{error}"))[0]
    assert not commands(only_failure(f"/lib/python3.12/{error}"))


def test_a_symbol_that_every_release_has_may_be_a_missing_link(lab):
    symbol = "_ZTIN10tensorflow8OpKernelE"
    op = lab.library("op.so", f"extern char {symbol}; void *type = &{symbol};")
    error = real_dlopen(op)[1]
    assert "-l:libtensorflow_framework.so.2" in said(only_failure(error))
    assert "libtensorflow_framework" not in said(only_failure(f"tensorflow==1.2.0\n{error}"))


@pytest.mark.parametrize(
    ("before", "name", "words"),
    [
        (">>> import vllm", "libcudart.so.12", "which vllm was built for"),
        ("torch==2.5.1\n>>> import torch", "libcudnn.so.9", "--force-reinstall torch==2.5.1"),
        ("torch==2.5.1+cu118\n>>> import mmcv", "libcudart.so.12", "which is for CUDA 11"),
        ("torch==2.5.1+cu124\n>>> import torchaudio", "libtorch_hip.so", "a build for CUDA"),
        ("torch==2.5.1+cpu", "libtorch_cuda.so", "a build for the CPU alone"),
        ("tensorflow==2.3.0", "libtensorflow_framework.so.1", "built for TensorFlow 1"),
        ("", "libc10.so", "put `import torch` before"),
        ("", "libcuda.so.1", "--gpus all"),
        ("", "libodbc.so.2", "apt-get install -y libodbc2"),
        ("", "libtiff-20b7e810.so.6.3.0", "a wheel's own copy"),
        ("", "libc.musl-x86_64.so.1", "Alpine"),
        ("Failed to load image Python extension:", "libtorch_cuda_cu.so", "catalog torchvision"),
    ],
)
def test_what_a_missing_library_reveals(before, name, words):
    separator = " " if before.endswith(":") else "\nImportError: "
    assert words in said(only_failure(f"{before}{separator}{name}: {ABSENT}"))


def test_numpy_1_is_advised_only_for_a_python_that_has_it():
    frame = '  File "/lib/python3.{}/site-packages/old/a.py", line 1, in <module>\n'
    for minor, expected in ((12, ["pip install 'numpy<2'"]), (13, [])):
        failure = only_failure(frame.format(minor) + "AttributeError: _ARRAY_API not found")
        assert (commands(failure), "upgrade old" in said(failure)) == (expected, True)


def test_an_earlier_traceback_is_not_blamed():
    earlier = f'  File "{SITE}/vllm/a.py", line 1, in f\nValueError: bad\n'
    assert only_failure(f"{earlier}OSError: libz.so.9: {ABSENT}").package is None


NMS = "RuntimeError: operator torchvision::nms does not exist"


@pytest.mark.parametrize(
    "later",
    [
        "UserWarning: In PyTorch 1.1.0 and later, you should call them in the opposite order",
        "hint: run pip install torch==2.1.0",
        "ERROR: No matching distribution found for torch==2.9.9",
        "accuracy by framework: torch: 0.93",
    ],
)
def test_a_version_in_a_sentence_is_not_the_installed_one(later):
    log = f"Successfully installed torch-2.3.1\ntorch     2.4.0\n{later}\n{NMS}"
    assert commands(only_failure(log)) == ["pip install torch==2.4.0 torchvision==0.19.0"]


def test_a_table_is_not_wrapped_text():
    pins = {"numpy": "1.26.4", "sympy": "1.12", "torch": "2.4.0", "wheel": "0.44.0"}
    table = "".join(f"{name:26}{version:25}pypi_0    pypi\n" for name, version in pins.items())
    assert "torch==2.4.0" in commands(only_failure(f"{NMS}\n{table}"))[0]


@pytest.mark.parametrize(
    ("other", "packages"),
    [
        (f"{SITE}/torchvision/_C.so: undefined symbol: {OLD_ERROR}", ["torchvision"]),
        (f"ImportError: libGL.so.1: {ABSENT}", ["torchvision", None]),
        ("operator torchaudio::info does not exist", ["torchaudio", "torchvision"]),
        (f"/home/me/vllm/mine/op.so: undefined symbol: {OLD_ERROR}", ["torchvision", None]),
        (f"/work/vllm/_C.abi3.so: undefined symbol: {OLD_ERROR}", ["torchvision", "vllm"]),
    ],
)
def test_only_its_own_packages_failure_accounts_for_a_missing_operator(other, packages):
    failures = abicheck_ops.explain(text=f"{other}\n{NMS}").failures
    assert [failure.package for failure in failures] == packages


@pytest.mark.parametrize(
    "line",
    [
        "/usr/bin/ld: cannot find -laio: No such file or directory",
        "ld: /usr/local/cuda/lib64/libcufile.so: undefined reference to `dlvsym'",
        '    214     raise AssertionError("Torch not compiled with CUDA enabled")',
        '    if "no kernel image is available" in str(error):',
        "UserWarning: Failed to load image Python extension: ''If you don't plan on using it",
        f"Failed to load FFmpeg6 extension.\nOSError: libavutil.so.58: {ABSENT}",
        "ModuleNotFoundError: No module named 'sklearn.utils._joblib'",
        "IntegrityError: File already exists in database: report.pdf",
        "WARNING: undefined reference to `fig:one' on page 3",
        "what is an Illegal instruction trap?",
    ],
)
def test_what_only_looks_like_a_failure(line):
    assert not abicheck_ops.explain(text=line).failures


def test_a_distribution_with_no_build_for_the_logs_processor():
    error = "/lib/aarch64-linux-gnu/op.so: undefined symbol: _ZN10tensorflow3FooEv"
    assert (
        "the oldest is tensorflow 2.10" in only_failure(f"tensorflow-cpu==2.15.0\n{error}").message
    )


def test_two_packages_that_name_a_library_alike_are_two_failures():
    lines = [f"{SITE}/{top}/_C.so: undefined symbol: {OLD_ERROR}" for top in ("xformers", "vllm")]
    failures = abicheck_ops.explain(text="\n".join(lines)).failures
    assert [failure.package for failure in failures] == ["xformers", "vllm"]
