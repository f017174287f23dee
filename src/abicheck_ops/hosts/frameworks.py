"""The supported frameworks."""

from __future__ import annotations

from abicheck_ops.hosts.framework import Framework
from abicheck_ops.hosts.pytorch import PyTorch
from abicheck_ops.hosts.tensorflow import TensorFlow

FRAMEWORKS: dict[str, Framework] = {each.key: each for each in (TensorFlow(), PyTorch())}

# These hold no op, and half of an environment's folders.
HEADER_FOLDERS = [f"{folder}/include" for each in FRAMEWORKS.values() for folder in each.folders]
