"""The supported frameworks. Only the entry points read this; they pass it on."""

from __future__ import annotations

from abicheck_ops.frameworks.framework import Framework
from abicheck_ops.frameworks.pytorch import PyTorch
from abicheck_ops.frameworks.tensorflow import TensorFlow

SUPPORTED: tuple[Framework, ...] = (TensorFlow(), PyTorch())
