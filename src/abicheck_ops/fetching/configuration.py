"""Where pip and uv are told to look for packages, and how they are told to connect."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from abicheck_ops.files.root import Root


class Configuration(NamedTuple):
    index_url: str = ""  # empty for PyPI
    extra_index_urls: Sequence[str] = ()
    find_links: Sequence[str] = ()
    no_index: bool = False
    first_index_wins: bool = False  # as with uv
    certificates: str = ""  # the path of a bundle of authorities, in place of the usual ones
    client_certificate: str = ""
    trusted_hosts: Sequence[str] = ()  # each `host` or `host:port` whose certificate is not checked
    proxy: str = ""  # besides what HTTPS_PROXY and its like say
    timeout: float = 30.0  # seconds of silence
    retries: int = 3
    # A user and a password for each index URL that has them in a variable, and not in the URL.
    credentials: Mapping[str, tuple[str, str]] = {}


def read_configuration(root: Root, project: str) -> Configuration:
    """`project` is the folder of the inspected file, or the working directory."""
    return Configuration()
