"""Messages that look like load failures and are not."""

from __future__ import annotations

from typing import NamedTuple


class Probe(NamedTuple):
    words: str
    meaning: str


# After these words, "dlerror: ...: cannot open shared object file" is no failure.
PROBE = Probe(
    "Could not load dynamic library",
    "TensorFlow probed for a GPU library that is absent; that matters only if you expected a GPU",
)

_NO_GPU = "TensorFlow found no usable GPU and ran on the CPU"

NOISE = {
    "Could not find cuda drivers on your machine": _NO_GPU,
    "failed call to cuInit": _NO_GPU,
    "Cannot dlopen some GPU libraries": _NO_GPU,
    "Could not find TensorRT": "TensorRT is absent, and optional",
    "Cannot dlopen some TensorRT libraries": "TensorRT is absent, and optional",
    "when one has already been registered": (
        "TensorFlow registered its CUDA plugins twice, as its own wheels do"
    ),
    " has not been built: ": (
        "Horovod names an extension that was never built; that matters only if you use it"
    ),
}
