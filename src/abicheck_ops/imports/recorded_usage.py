"""The answers that a package's Python gave when it was catalogued, as JSON holds them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from abicheck_ops.imports.installed_files import Usage
from abicheck_ops.imports.reading import NO_FACTS, Candidates, Facts, Reading, stored_reading


class RecordedUsage(NamedTuple):
    has_code: bool = False
    has_loader: bool = False
    loads_ops: bool = False
    opens_globally: bool = False
    spelled: Mapping[str, str] = {}
    named: Mapping[str, str] = {}
    variants: Mapping[str, Sequence[str]] = {}
    recorded: Reading = Reading()

    @property
    def entries(self) -> Sequence[str]:
        return list(dict.fromkeys(entry for entry, _ in self.recorded.steps))

    @property
    def may_open_what_it_lacks(self) -> bool:
        return self.has_code

    def module_spelling(self, file_name: str) -> str | None:
        return self.spelled.get(file_name)

    def module_naming(self, library: str) -> str | None:
        return self.named.get(library) or self.spelled.get(library)

    def variants_of(self, library: str) -> frozenset[str]:
        return frozenset(self.variants.get(library, ()))

    def has_importable_build(self, library: str) -> bool:
        return False  # A wheel is judged for its own Python, so nothing in it needs a twin.

    def reading(self, facts: Facts = NO_FACTS, others: Callable[[], Candidates] = dict) -> Reading:
        return self.recorded

    def stored(self) -> dict[str, Any]:
        return {**self._asdict(), "recorded": self.recorded.stored()}


def stored_usage(stored: Mapping[str, Any]) -> RecordedUsage:
    return RecordedUsage(**{**stored, "recorded": stored_reading(stored["recorded"])})


def record_usage(
    usage: Usage, reading: Reading, libraries: Collection[str], file_names: Iterable[str]
) -> RecordedUsage:
    """Asks every question about these libraries and names of files."""
    return RecordedUsage(
        usage.has_code,
        usage.has_loader,
        usage.loads_ops,
        usage.opens_globally,
        {name: module for name in sorted(file_names) if (module := usage.module_spelling(name))},
        {library: module for library in libraries if (module := usage.module_naming(library))},
        {library: sorted(found) for library in libraries if (found := usage.variants_of(library))},
        reading,
    )
