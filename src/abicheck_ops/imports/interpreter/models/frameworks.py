"""What a package may ask of TensorFlow or PyTorch before it loads a library."""

from __future__ import annotations

import re

from abicheck_ops.imports.conditions import NEVER, Condition
from abicheck_ops.imports.interpreter.models.table import Call, constant, function
from abicheck_ops.imports.interpreter.state import State
from abicheck_ops.imports.interpreter.values import Items, Native, Unknown, Value, VersionString
from abicheck_ops.imports.reading import Ask

ACCELERATORS = ("cpu", "cuda", "rocm")
_OPERATOR = re.compile(r"(\w+::\w+)(\.\w+)?")
_BUILT_IN_NAMESPACES = ("aten", "prim", "prims", "quantized", "c10d", "higher_order", "inductor")


def _fact(state: State, name: str) -> Value:
    return state.fact(Ask.FACT, name, state.surroundings.facts.get(name, ()))


def _is_built_for(state: State, framework: str, *accelerators: str) -> Condition:
    built_for = state.fact(Ask.FACT, f"{framework} accelerator", ACCELERATORS)
    return state.where(built_for, lambda option: int(option in accelerators))


@constant("torch.__version__", "torch.version.__version__")
def _torch_version(state: State) -> Value:
    version = _fact(state, "torch version")
    return state.each(version, lambda it: VersionString(it) if isinstance(it, str) else it)


@constant(
    *("tensorflow.__version__", "tensorflow.version.VERSION"),
    *("tensorflow.compat.v1.__version__", "tensorflow.compat.v2.__version__"),
    *("tensorflow.compat.v1.version.VERSION", "tensorflow.compat.v2.version.VERSION"),
)
def _tensorflow_version(state: State) -> Value:
    return _fact(state, "tensorflow version")


@constant("torch.version.cuda")
def _cuda_version(state: State) -> Value:
    return state.pick(_is_built_for(state, "torch", "cuda"), _fact(state, "torch cuda"), None)


@constant("torch.version.hip")
def _hip_version(state: State) -> Value:
    return state.pick(_is_built_for(state, "torch", "rocm"), Unknown(is_object=True), None)


@function(".is_built_with_cuda", ".is_built_with_rocm", ".is_built_with_gpu_support")
def _is_built_with(call: Call) -> Value:
    kind = call.name.rpartition("with_")[2]
    kinds = [kind] if kind in ACCELERATORS else ["cuda", "rocm"]
    return call.state.flag(_is_built_for(call.state, "tensorflow", *kinds))


@function("torch.backends.cuda.is_built", "torch.cuda._is_compiled")
def _is_built(call: Call) -> Value:
    return call.state.flag(_is_built_for(call.state, "torch", "cuda", "rocm"))


@function("torch.cuda.is_available")
def _has_gpu_for_torch(call: Call) -> Value:
    state = call.state
    return state.flag(state.logic.both(state.truth(_is_built(call)), state.ask_once(Ask.GPU)))


@function("torch.cuda.device_count")
def _device_count(call: Call) -> Value:
    state = call.state
    several = state.pick(state.ask_once(Ask.HARDWARE, "several GPUs"), 2, 1)
    return state.pick(state.truth(_has_gpu_for_torch(call)), several, 0)


@function(".is_gpu_available")
def _has_gpu(call: Call) -> Value:
    return call.state.flag(call.state.ask_once(Ask.GPU))


@function(".gpu_device_name")
def _gpu_name(call: Call) -> Value:
    return call.state.pick(call.state.ask_once(Ask.GPU), "/device:GPU:0", "")


@function(".list_physical_devices", ".list_logical_devices", ".get_visible_devices")
def _devices(call: Call) -> Value:
    if call.argument(0, "device_type") != "GPU":
        return Unknown(ask=Ask.HARDWARE)
    state, device = call.state, Unknown(ask=Ask.HARDWARE, is_object=True)
    has_gpu = state.ask_once(Ask.GPU)
    has_several = state.logic.both(has_gpu, state.ask_once(Ask.HARDWARE, "several GPUs"))
    return Items([(has_gpu, device), (has_several, device)])


# Operators


def operator_in(dotted: str) -> str | None:
    """`vision::nms`, for `torch.ops.vision.nms`."""
    parts = dotted.split(".")
    if len(parts) == 4 and parts[:2] == ["torch", "ops"] and parts[2] not in _BUILT_IN_NAMESPACES:
        return None if parts[3].startswith("__") else f"{parts[2]}::{parts[3]}"
    return None


def lacks_operator(state: State, operator: str) -> Condition:
    if operator.partition("::")[2] in state.defined_operators:
        return NEVER
    return state.ask_once(Ask.NO_OPERATOR, operator, turn=state.opened)


def use_operator(state: State, operator: str, raises: str) -> None:
    state.fail(lacks_operator(state, operator), state.error(raises, message=Unknown()))


@function(".register_fake", ".impl_abstract", ".register_autograd", ".register_kernel")
def _register(call: Call) -> Value:
    """These functions of `torch.library` raise unless the operator exists already."""
    operator = _OPERATOR.fullmatch(call.first) if isinstance(call.first, str) else None
    if operator and operator[1].partition("::")[0] not in _BUILT_IN_NAMESPACES:
        use_operator(call.state, operator[1], "RuntimeError")
    return Native(lambda arguments, _: arguments[0] if arguments else Unknown())


@function(".define", ".custom_op")
def _define(call: Call) -> Value:
    """An operator that Python defines is there even if no library loads."""
    if isinstance(call.first, str):
        name = call.first.partition("(")[0].rpartition("::")[2]
        call.state.defined_operators.add(name.partition(".")[0].strip())
    return Unknown(is_object=True)


@function(".cuda_version", "._cuda_version")
def _compiled_cuda_version(call: Call) -> Value:
    """By a convention of PyTorch's op packages, an operator of this name gives CUDA_VERSION."""
    built_with = call.state.surroundings.files.cuda_version
    if built_with is None or operator_in(call.name) is None:
        return Unknown()
    major, minor = map(int, built_with.split("."))
    return major * 1000 + minor * 10
