"""Messages that look like load failures and are not."""

from __future__ import annotations

import re

# Programs that try a library and carry on. Each pattern takes in the loader's message.
PROBES = {
    re.compile(
        r"Could not (?:load dynamic|dlopen) library(?s:.{0,300}?)dlerror: \S{1,300}: cannot open"
    ): (
        "TensorFlow probed for a GPU library that is absent; "
        "that matters only if you expected a GPU"
    ),
    re.compile(r"NCCL INFO [^\n]{0,300}?: (?:cannot open|undefined symbol)"): (
        "NCCL probed for an optional plugin"
    ),
    re.compile(r"mca_base_component_repository_open: [^\n]{0,1000}?\(ignored\)"): (
        "Open MPI skipped an optional component"
    ),
}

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
