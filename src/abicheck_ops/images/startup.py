"""How an image's job starts, once its ENTRYPOINT and CMD have had their say."""

from __future__ import annotations

from abicheck_ops.files.image_facts import FOLDER, USER, Account, Gap, Manifest, Place, Startup, Why
from abicheck_ops.files.mounted import MountedRoot, find_account
from abicheck_ops.images.shell.commands import CommandReader
from abicheck_ops.images.shell.programs import PERMISSIONS, start
from abicheck_ops.images.shell.reader import Launch, ScriptReader, TooLongError
from abicheck_ops.images.shell.state import SEARCH_PATHS, State, first_mark, known_entries, merged


def read_startup(root: MountedRoot, manifest: Manifest) -> Startup:
    """Follows ENTRYPOINT and CMD up to the job. `root` has the image's ENV and WORKDIR."""
    environment = {**root.variables}
    if "HOME" not in manifest.variables:
        environment["HOME"] = find_account(root, manifest.user).home
    variables: dict[str, tuple[str, ...]] = {name: (text,) for name, text in environment.items()}
    initial = State(variables, set(variables), root.workdir, manifest.user)
    reader = CommandReader(root)
    state, launches = _follow(reader, list(manifest.command), initial)

    known = {name: known_entries(value) for name, value in state.environment.items()}
    set_by_script = {}
    for name in SEARCH_PATHS:
        if known.get(name, "") != environment.get(name, ""):
            set_by_script[name] = reader.assigned.get(name, reader.place)
    account = find_account(root, state.user)
    doubts = _doubts(reader, state, account)
    is_ordinary_user = account.uid and USER not in doubts
    return Startup(
        variables=known,
        workdir=root.workdir if first_mark(state.folder) else state.folder,
        account=account if is_ordinary_user else None,
        commands=[launch.command for launch in launches if launch.command],
        doubts=doubts,
        set_by_script=set_by_script,
    )


def _doubts(reader: ScriptReader, state: State, account: Account) -> dict[str, Gap]:
    """Returns what is not sure of the State that the job starts in, as Startup.doubts has it."""
    doubts = dict(reader.changes)
    environment = state.environment
    for name in SEARCH_PATHS:
        if gap := reader.marks.gap_in(environment.get(name, "")):
            doubts[name] = gap
    if gap := reader.marks.gap_in(state.folder):
        doubts[FOLDER] = gap
    changed_permissions = doubts.pop(PERMISSIONS, None)
    if account.uid == 0:  # Permissions do not matter to root.
        return doubts
    if gap := reader.marks.gap_in(state.user) or changed_permissions:
        doubts[USER] = gap
    elif account.uid is None:
        doubts[USER] = Gap(Place("/etc/passwd", 0), Why.UNKNOWN_USER)
    return doubts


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
