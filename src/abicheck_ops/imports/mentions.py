"""Which libraries a package's Python code names anywhere, from its text alone."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import cache, cached_property

from abicheck_ops.imports.parsing import FORMAT_FIELD
from abicheck_ops.imports.surroundings import LOADER_WORDS

_LITERAL = re.compile(r"""["']([\w./+*?%$:!{}\[\]()-]{1,200})(?=["'])""")
_IMPORTED = (re.compile(r"import[ \t]+(\([^)]{0,9999}\)|.*)"), re.compile(r"from (\S+) import"))


class Mentions:
    """`texts` has the source of each module, by its dotted name. Comments do not count."""

    def __init__(self, texts: Mapping[str, str]) -> None:
        self._texts = texts
        self.has = cache(self._has)
        self._words: dict[str, str] = {}  # with the first module that has each
        self.patterns: dict[str, str] = {}  # the globs and format strings that may name a library
        seen: set[str] = set()
        imports: set[str] = set()
        for module, text in texts.items():
            imported = {line for form in _IMPORTED for line in form.findall(text)} - imports
            imports |= imported
            words = re.findall(r"\w+", " ".join(imported))
            literals = set(_LITERAL.findall(text)) - seen
            seen |= literals
            for literal in literals:
                name = literal if literal.isidentifier() else _file_name(literal)
                if "*" not in name:
                    words += (name, *name.split("."))
                elif ".so" in name or name.startswith(("lib", "_")):
                    self.patterns.setdefault(name, module)
            self._words.update(dict.fromkeys(set(words).difference(self._words), module))

    def module_naming(self, file_name: str) -> str | None:
        """A module with a string or an import that names this file, with or without its suffix."""
        return self._words.get(file_name) or self._words.get(file_name.partition(".")[0])

    def _has(self, text: str) -> bool:
        return any(text in source for source in self._texts.values())

    @cached_property
    def has_loader(self) -> bool:
        """Whether the code opens any library by its path."""
        return any(map(LOADER_WORDS.search, self._texts.values()))


def _file_name(literal: str) -> str:
    """The last part of a path, with `*` for each field of a format string."""
    has_fields = "{" in literal or "%" in literal
    return (FORMAT_FIELD.sub("*", literal) if has_fields else literal).rpartition("/")[2]
