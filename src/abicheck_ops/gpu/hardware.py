"""`--gpu` and `--driver`, and NVIDIA's tables of GPUs and drivers."""

from __future__ import annotations

import difflib
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from abicheck_ops.errors import UsageError
from abicheck_ops.files.data import DATA
from abicheck_ops.files.programs import ask_nvidia_smi
from abicheck_ops.files.root import Root
from abicheck_ops.phrases import series

_TARGET = r"(?:sm|compute)_?([1-9]\d{1,2})[af]?"
_NUMBER = r"([1-9]\d?)\.(\d)[af]?|([1-9]\d{1,2})"
# Words of a full name, such as "NVIDIA A100-SXM4-80GB", that do not change what runs on it.
_TRIMMINGS = (
    r"\b(nvidia|tesla|geforce|quadro(?! rtx)|sxm\d?|pcie|nvl\d*|hbm\de?|\d+ ?gb?|super|laptop|gpu"
    r"|generation|blackwell|server|workstation|edition|max q)\b"
)
_FORMS = "give its compute capability, such as sm_90 or 9.0"


class Generation(NamedTuple):
    """What gpus.json says of one compute capability. An empty driver means no known limit."""

    first_driver: str = ""
    last_driver: str = ""
    is_tegra: bool = False  # as a Jetson is; its driver comes with JetPack, and has other numbers


class Gpu(NamedTuple):
    capability: int  # 90 for 9.0
    model: str = ""
    seen_with: str = ""  # the driver that nvidia-smi showed it with

    @property
    def generation(self) -> Generation:
        return generation_of(self.capability)

    def __str__(self) -> str:
        return f"{self.model} (sm_{self.capability})" if self.model else f"sm_{self.capability}"


class Hardware(NamedTuple):
    gpus: tuple[Gpu, ...] = ()
    driver: str | None = None

    def __bool__(self) -> bool:
        return bool(self.gpus or self.driver)

    def __str__(self) -> str:
        parts = []
        if self.gpus:
            parts.append(series(map(str, self.gpus), 9))
        if self.driver:
            parts.append(f"driver {self.driver}")
        return " with ".join(parts)

    @property
    def capabilities(self) -> list[int]:
        return sorted({gpu.capability for gpu in self.gpus})

    def lacks(self, needed: str) -> bool:
        """Whether the driver is older. `535` stands for the latest of its branch."""
        installed = _numbers(self.driver or "")
        return bool(installed) and installed < _numbers(needed)[: len(installed)]

    def predates(self, gpu: Gpu) -> bool:
        """Whether the driver is older than the GPU. What nvidia-smi saw outranks the table."""
        return gpu.seen_with != self.driver and self.lacks(gpu.generation.first_driver)

    def has_dropped(self, gpu: Gpu) -> bool:
        """Whether the driver is of a branch that no longer supports the GPU."""
        last = gpu.generation.last_driver
        if not last or not self.driver or gpu.seen_with == self.driver:
            return False
        return _numbers(self.driver)[:1] > _numbers(last)


def parse_hardware(gpus: Sequence[str], driver: str | None) -> Hardware:
    """Reads the values of `--gpu` and `--driver`. Each of `gpus` may list several, or be `auto`."""
    found: list[Gpu] = []
    for typed in gpus:
        for part in re.split("[,;]", typed):
            text = part.strip()
            if text.lower() != "auto":
                found.append(_parse_gpu(text))
                continue
            for gpu in _installed_gpus():
                found.append(gpu)
                driver = driver or gpu.seen_with
    if driver is not None:
        driver = _parse_driver(driver)
    return Hardware(tuple(dict.fromkeys(found)), driver)


def _installed_gpus() -> list[Gpu]:
    gpus = []
    for model, capability, driver in ask_nvidia_smi():
        # A GPU that is really there may be newer than the table, which sm_NN allows.
        name = f"sm_{capability.replace('.', '')}" if capability else model
        gpus.append(Gpu(_parse_gpu(name).capability, model.removeprefix("NVIDIA "), driver))
    return gpus


def _parse_gpu(text: str) -> Gpu:
    if match := re.fullmatch(_TARGET, text.lower()):
        return Gpu(int(match[1]))
    if match := re.fullmatch(_NUMBER, text.lower()):
        capability = int("".join(filter(None, match.groups())))
        if capability in _generations():
            return Gpu(capability)
    if re.fullmatch(r"(cuda|cu)?[ -]?\d{1,2}\.\d{1,2}(\.\d+)?|cu\d{3}", text.lower()):
        raise UsageError(
            f"{text!r} is not the compute capability of any known GPU. If it is a version of "
            "CUDA, name the GPU instead, as in --gpu H100, and give the driver to --driver. "
            "For a GPU that is newer than this abicheck, use the form sm_90"
        )
    return _find_model(text)


def _find_model(text: str) -> Gpu:
    """Looks a model up by its name, which may leave out RTX or GTX."""
    models = _models()
    key = _key(text)
    for product_line in ("", "rtx", "gtx"):
        if product_line + key in models:
            return models[product_line + key]
    near = [models[name].model for name in difflib.get_close_matches(key, models, 4, 0.5)]
    if not near:
        raise UsageError(f"unknown GPU {text!r}; {_FORMS}")
    verb = "is" if len(near) == 1 else "are"
    raise UsageError(f"unknown GPU {text!r}; the nearest {verb} {series(near)}. Or {_FORMS}")


def _parse_driver(text: str) -> str:
    if not (match := re.fullmatch(r"[rR]?(\d{3,4}(\.\d{1,4}){0,2})", text.strip())):
        raise UsageError(
            f"{text!r} is not the version of an NVIDIA driver, such as 535 or 535.104.05. "
            "nvidia-smi shows it as Driver Version, beside the CUDA Version"
        )
    return match[1]


def generation_of(capability: int) -> Generation:
    return _generations().get(capability, Generation())


def first_cuda_for_desktop_code_on_tegra() -> tuple[int, ...]:
    return _numbers(_tables()["desktop_code_on_tegra_from_cuda"])


def newest_driver(drivers: Iterable[str]) -> str:
    return max(drivers, key=_numbers, default="")


def driver_for_cuda(major: int) -> str:
    return _driver(_tables()["driver_for_cuda"], (major,))


def driver_for_ptx(version: tuple[int, ...]) -> str:
    return _driver(_tables()["driver_for_ptx"], version)


def _driver(table: Mapping[str, str], version: tuple[int, ...]) -> str:
    """Returns the oldest driver for a version of CUDA or PTX, from a table that is in order."""
    if version > max(map(_numbers, table)):
        # All that is known of a version past the table is that no driver in the table has it.
        newest_known = max(map(int, _tables()["driver_for_ptx"].values()))
        return str(newest_known + 1)
    for listed, driver in reversed(list(table.items())):
        if _numbers(listed) <= version:
            return driver
    return "0"


@cache
def _generations() -> dict[int, Generation]:
    generations = {}
    for capability, facts in _tables()["capabilities"].items():
        generations[int(capability.replace(".", ""))] = Generation(**facts)
    return generations


@cache
def _models() -> dict[str, Gpu]:
    gpus = {}
    for capability, models in _tables()["gpus"].items():
        for model in models.split(", "):
            gpus[_key(model)] = Gpu(int(capability.replace(".", "")), model)
    return gpus


def _key(model: str) -> str:
    """Reduces a model's name to what tells it from others: `a100` for "NVIDIA A100-SXM4-80GB"."""
    words = re.sub(r"[\W_]+", " ", model.lower())
    return re.sub(_TRIMMINGS, "", words).replace(" ", "")


@cache
def _tables() -> Any:
    return json.loads(Root({}).read_text(f"{DATA}/gpus.json"))


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)))
