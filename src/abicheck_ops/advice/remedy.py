"""One thing that a user can do. report/wording/remedies.py has the sentence for each action."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from abicheck_ops.frameworks.build import Build
from abicheck_ops.frameworks.framework import Framework


class Action(Enum):
    # Get the files again.
    FETCH_AGAIN = auto()
    GET_COMPLETE_BUILD = auto()
    FETCH_FROM_LFS = auto()
    REINSTALL = auto()
    REINSTALL_WITH_CONDA = auto()
    REINSTALL_FROM_ITS_SOURCE = auto()
    GET_FOR_THIS_PLATFORM = auto()
    INSTALL_FOR_THIS_PYTHON = auto()
    # Change the package.
    INSTALL_MATCHING_RELEASE = auto()
    INSTALL_MATCHING_VARIANT = auto()
    CHOOSE_VARIANT = auto()
    GET_BUILD_WITHOUT_GPU = auto()
    TAKE_FROM_SAME_SOURCE = auto()
    TAKE_FROM_CONDA = auto()
    UNINSTALL_IF_UNUSED = auto()
    USE_BUILD_FOR_NUMPY_2 = auto()
    REMOVE_PLUGIN = auto()
    # Rebuild it.
    REBUILD = auto()
    REBUILD_WITH_FLAGS = auto()
    REBUILD_WITH_OWN_COMMAND = auto()
    REBUILD_WITH_CLANG_18 = auto()
    REBUILD_WITH_GCC = auto()
    REBUILD_ON_TARGET = auto()
    REBUILD_AS_SHARED = auto()
    REBUILD_WITH_DYNAMIC_TLS = auto()
    LINK_WITHOUT_EXECSTACK = auto()
    LINK_MISSING_LIBRARY = auto()
    SHIP_LIBRARY = auto()
    RETAG = auto()
    # Change the framework.
    USE_RELEASE = auto()
    USE_RELEASE_WITH_OTHER_PYTHON = auto()
    INSTALL_DECLARED_FRAMEWORK = auto()
    INSTALL_GPU_BUILD = auto()
    INSTALL_FRAMEWORK = auto()
    KEEP_ONE_FRAMEWORK = auto()
    REINSTALL_FRAMEWORK = auto()
    NAME_HOST = auto()
    NAME_HOST_OR_RELEASE = auto()
    # Suit the GPU.
    USE_RELEASE_FOR_GPU = auto()
    USE_PAIR_FOR_GPU = auto()
    USE_OTHER_CUDA_BUILD = auto()
    UPDATE_DRIVER = auto()
    USE_OLDER_DRIVER = auto()
    REBUILD_FOR_GPU = auto()
    REBUILD_WITH_OLDER_CUDA = auto()
    SNAPSHOT_AGAIN = auto()
    # Follow the plan.
    USE_PAIR = auto()
    REBUILD_AS_PLANNED = auto()
    UNINSTALL_AS_PLANNED = auto()
    # Change the requirements.
    PIN_EXACTLY = auto()
    PIN_FRAMEWORK = auto()
    PIN_ONE_FRAMEWORK = auto()
    CHECK_ONCE_INSTALLED = auto()
    UPDATE_CATALOG = auto()
    CHOOSE_PYTHON = auto()
    # Change what it depends on.
    INSTALL_REQUIRED = auto()
    INSTALL_FROM_ITS_SOURCE = auto()
    RESTORE_REQUIRED = auto()
    DROP_FROM_VARIABLE = auto()
    LET_USER_READ = auto()
    USE_NUMPY_1 = auto()
    INSTALL_PROJECT = auto()
    SUPPLY_LIBRARIES = auto()
    USE_RECENT_SYSTEM = auto()
    UPDATE_LIBRARIES = auto()
    SUPPLY_FRAMEWORK_NEEDS = auto()
    UPDATE_FRAMEWORK_NEEDS = auto()


class Remedy:
    """`command` is a shell line. `details` are the names and versions that the action is about."""

    def __init__(
        self, action: Action, command: str | None = None, **details: str | Sequence[str]
    ) -> None:
        self.action = action
        self.command = command
        self.details = details


class Fit(Enum):
    ITS_RELEASE_IS_NOT_CATALOGUED = auto()
    LOADS_NOWHERE = auto()
    LOADS_BUT_FITS_NONE = auto()
    FITS_PUBLISHED_WHEELS = auto()  # and this host is another build
    FITS = auto()


class Outlook(NamedTuple):
    """What trying a package on the whole catalog showed."""

    fit: Fit
    framework: Framework
    builds: Sequence[Build] = ()  # those that it fits, or failing that, loads into
    catalog_end: str | None = None  # the last catalogued version, if the host is newer still


class Advice(NamedTuple):
    remedies: Sequence[Remedy] = ()  # alternatives, best first
    outlook: Outlook | None = None
    is_planned: bool = False  # whether the first is to follow the plan
    is_published: bool = False  # whether the catalog has wheels of the package
