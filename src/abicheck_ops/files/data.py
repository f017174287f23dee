"""Where the build installs data/: beside the compiled core, in an editable install too."""

import os

from abicheck_ops import _core

DATA = os.path.join(os.path.dirname(_core.__file__), "data")
