"""The supported frameworks."""

from __future__ import annotations

from abicheck_ops.hosts.framework import Framework
from abicheck_ops.hosts.pytorch import PyTorch
from abicheck_ops.hosts.tensorflow import TensorFlow

FRAMEWORKS: dict[str, Framework] = {each.key: each for each in (TensorFlow(), PyTorch())}
