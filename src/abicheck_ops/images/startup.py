"""How an image's job starts, once its ENTRYPOINT and CMD have had their say."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from abicheck_ops.files.mounted import Account, MountedRoot
from abicheck_ops.images.manifests import Manifest
from abicheck_ops.images.shell.programs import Launch, start
from abicheck_ops.images.shell.reader import ScriptReader, TooLongError
from abicheck_ops.images.shell.state import (
    SEARCH_PATHS,
    Gap,
    Place,
    State,
    Why,
    first_mark,
    known_entries,
    merged,
)
from abicheck_ops.images.shell.utilities import PERMISSIONS
from abicheck_ops.images.users import find_account

FOLDER, USER = "folder", "user"


class Startup(NamedTuple):
    variables: Mapping[str, str]  # with only the entries that they surely have
    workdir: str
    account: Account | None  # None if it is root, or is not known
    commands: Sequence[Sequence[str]]  # that may be the job
    # What is not sure, and why: a search path, FOLDER, USER, or something that the scripts change.
    doubts: Mapping[str, Gap]
    set_by_script: Mapping[str, Place]  # the search paths that are not as ENV has them


def read_startup(root: MountedRoot, manifest: Manifest) -> Startup:
    """`root` has the image's ENV and WORKDIR."""
    environment = {**root.variables}
    if "HOME" not in manifest.variables:
        environment["HOME"] = find_account(root, manifest.user).home
    variables: dict[str, tuple[str, ...]] = {name: (text,) for name, text in environment.items()}
    initial = State(variables, set(variables), root.workdir, manifest.user)
    reader = ScriptReader(root)
    state, launches = _follow(reader, list(manifest.command), initial)

    final = state.environment
    doubts = dict(reader.changes)
    set_by_script = {}
    for name in SEARCH_PATHS:
        if gap := reader.marks.gap_in(final.get(name, "")):
            doubts[name] = gap
        if known_entries(final.get(name, "")) != environment.get(name, ""):
            set_by_script[name] = reader.assigned.get(name, reader.place)
    if gap := reader.marks.gap_in(state.folder):
        doubts[FOLDER] = gap

    account = find_account(root, state.user)
    changed_permissions = doubts.pop(PERMISSIONS, None)
    if account.uid != 0:
        unknown_user = (
            Gap(Place("/etc/passwd", 0), Why.UNKNOWN_USER) if account.uid is None else None
        )
        if gap := reader.marks.gap_in(state.user) or changed_permissions or unknown_user:
            doubts[USER] = gap
    return Startup(
        {name: known_entries(value) for name, value in final.items()},
        root.workdir if first_mark(state.folder) else state.folder,
        account if account.uid and USER not in doubts else None,
        [launch.command for launch in launches if launch.command],
        doubts,
        set_by_script,
    )


def _follow(reader: ScriptReader, command: list[str], initial: State) -> tuple[State, list[Launch]]:
    """Returns the State that the job starts in, and the programs that may be the job."""
    try:
        end = reader.until("exit", lambda: start(reader, command, initial.copy(), True))
    except (TooLongError, RecursionError):
        initial.lose_track(reader.mark(Why.TOO_LONG))
        return initial, []
    jobs = [launch for launch in reader.launches if launch.is_job]
    finals = [launch for launch in reader.launches if launch.is_final]
    # What a script runs before its last `exec` only prepares for that.
    chosen = [launch for launch in jobs if launch.is_final] or jobs or finals
    if not chosen:
        if end and end.succeeded is False:
            end.lose_track(reader.marks.of(Gap(reader.last_place, Why.REFUSES)))
        return end or initial, []
    mark = reader.marks.of(Gap(chosen[-1].place, Why.SEVERAL_PYTHONS))
    return merged([launch.state for launch in chosen], mark) or initial, [*jobs, *finals]
