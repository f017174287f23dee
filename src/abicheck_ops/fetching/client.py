"""The connection to indexes. requests does the HTTP, and pypi-simple reads the pages."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import unquote, urlsplit

import requests
import urllib3
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from pypi_simple import ACCEPT_ANY, DistributionPackage, ProjectPage, UnsupportedRepoVersionError

from abicheck_ops.about import __version__
from abicheck_ops.fetching.configuration import Configuration
from abicheck_ops.fetching.index import (
    FetchError,
    Index,
    PublishedWheel,
    is_wheel_of,
    local_path,
    without_credentials,
)
from abicheck_ops.fetching.transport import Transport
from abicheck_ops.files.root import Root
from abicheck_ops.masking import masked

LARGEST_PAGE = 64 << 20

_ABSENT = (requests.codes.not_found, requests.codes.gone)
_Origin = tuple[str, str]  # a scheme, and a host with any port


def _origin_of(url: str) -> _Origin:
    parts = urlsplit(without_credentials(url))
    default_port = {"http": ":80", "https": ":443"}.get(parts.scheme, "")
    return parts.scheme, parts.netloc.lower().removesuffix(default_port)


def _login_in(url: str) -> str:
    """Returns the `user:password` in a URL, or nothing."""
    login = re.search(r"://([^/?#]*)@", url)
    return login[1] if login else ""


def host_of(url: str) -> str:
    """Returns what a message may show of a URL. Its path or its query may hold a token."""
    return without_credentials(masked(url)).partition("://")[2].partition("/")[0] or masked(url)


class Client(requests.Session):
    """It sends a password only to the scheme, host and port of the URL that it came with."""

    def __init__(self, root: Root, configuration: Configuration) -> None:
        super().__init__()
        self.root = root
        self.transport = Transport(configuration)
        self.mount("http://", self.transport)
        self.mount("https://", self.transport)
        self.headers["User-Agent"] = f"abicheck/{__version__}"
        self.cert = configuration.client_certificate or None
        self._configuration = configuration
        # For each origin, a user and a password by the path that they came with.
        self._logins: dict[_Origin, dict[str, tuple[str, str]]] = {}
        for url, login in configuration.credentials.items():
            with suppress(ValueError):
                self._logins.setdefault(_origin_of(url), {})[urlsplit(url).path] = login
        self.note_logins(
            configuration.index_url, *configuration.extra_index_urls, *configuration.find_links
        )

    def note_logins(self, *urls: str) -> None:
        """A lock's URLs have no passwords, and need those of the indexes that they came from."""
        for url in urls:
            with suppress(FetchError, ValueError):  # It is reported if that index is asked.
                self._take_login(url)

    def request(self, method: Any, url: Any, *arguments: Any, **options: Any) -> requests.Response:
        configuration = self._configuration
        url = self._take_login(url)
        options.update(timeout=configuration.timeout, auth=self._login_for(url))
        if configuration.proxy:
            options["proxies"] = {"http": configuration.proxy, "https": configuration.proxy}
        if configuration.certificates:
            options["verify"] = configuration.certificates
        for path in (configuration.certificates, configuration.client_certificate):
            if path and url.startswith("https:") and not self.root.exists(path):
                raise FetchError(f"there is no certificate file {path}")
        # On a redirect to another host, requests drops the password.
        return super().request(method, url, *arguments, **options)

    def _expanded(self, text: str) -> str:
        """Fills in each `${NAME}`, as pip and uv do in a requirements file."""

        def value(reference: re.Match[str]) -> str:
            if reference[1] not in self.root.variables:
                raise FetchError(f"its URL needs ${reference[1]}, which is not set")
            return self.root.variables[reference[1]]

        return re.sub(r"\$\{(\w+)\}", value, text)

    def _take_login(self, url: str) -> str:
        """Returns the URL without it, so that no link and no exception can carry it on."""
        # A variable may hold a password with a `/` in it, or a whole URL with a password.
        address = self._expanded(without_credentials(url))
        login = self._expanded(_login_in(url)) or _login_in(address)
        address = without_credentials(address)
        if login:
            user, _, password = login.partition(":")
            logins = self._logins.setdefault(_origin_of(address), {})
            known_user, known_password = self._login_for(address) or ("", "")
            if not password and known_user in ("", unquote(user)):
                logins[urlsplit(address).path] = unquote(user), known_password
            else:
                logins[urlsplit(address).path] = unquote(user), unquote(password)
        return address

    def _login_for(self, url: str) -> tuple[str, str] | None:
        """One host may have several indexes, so the login with the most similar path is taken."""
        nearest, most_shared = None, -1
        folders = urlsplit(url).path.split("/")
        for path, login in list(self._logins.get(_origin_of(url), {}).items()):
            shared = 0
            for one, other in zip(folders, path.split("/")):
                if one != other:
                    break
                shared += 1
            if shared >= most_shared:
                nearest, most_shared = login, shared
        return nearest

    @contextmanager
    def explaining(self, url: str) -> Iterator[None]:
        """Turns a failure to talk to a URL's host into words."""
        try:
            yield
        except ValueError:
            hint = "any @, / or # in a password must be percent-encoded"
            raise FetchError(f"the URL for {host_of(url)} is not usable; {hint}") from None
        except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
            raise FetchError(self._describe(error, url)) from None  # The cause would show the URL.
        finally:
            self.transport.raise_if_stopped()  # What was cut short must not pass for the whole.

    def _describe(self, error: Exception, url: str) -> str:
        response, request = getattr(error, "response", None), getattr(error, "request", None)
        host = host_of(getattr(request, "url", None) or url)
        text = repr(error)
        if isinstance(error, requests.HTTPError) and response is not None:
            status = f"{host} answered with status {response.status_code}"
            if response.status_code in (requests.codes.unauthorized, requests.codes.forbidden):
                if "Authorization" in response.request.headers:
                    return f"{status}; it refused the user and password that were sent"
                return f"{status}; give its user and password in the index's URL or in ~/.netrc"
            return status
        if isinstance(error, requests.exceptions.SSLError):
            return f"the certificate of {host} is not trusted; name its authority in $PIP_CERT"
        if isinstance(error, requests.exceptions.ProxyError):
            return f"the proxy did not let the request to {host} through"
        if isinstance(error, requests.TooManyRedirects):
            return f"{host} redirects without end"
        if "Timeout" in text:
            return f"{host} sent nothing for {self._configuration.timeout:g} s"
        if "IncompleteRead" in text or "Connection broken" in text or "aborted" in text:
            return f"{host} closed the connection before the end of the file"
        return f"{host} cannot be reached"

    def read(self, url: str, accept: str = "*/*") -> tuple[bytes, requests.Response] | None:
        """Returns a page or a small file, or None if the server says that there is none."""
        with self.explaining(url), self.get(url, headers={"Accept": accept}, stream=True) as reply:
            if reply.status_code in _ABSENT:
                return None
            # PyTorch's index is a bucket, which refuses a key that it lacks.
            is_bucket = "AmazonS3" in reply.headers.get("Server", "")
            if reply.status_code == requests.codes.forbidden and is_bucket:
                return None
            reply.raise_for_status()
            contents = bytearray()
            for chunk in reply.iter_content(1 << 20):
                contents += chunk
                if len(contents) > LARGEST_PAGE:
                    raise FetchError(f"{host_of(url)} sent a page of over {LARGEST_PAGE >> 20} MiB")
            return bytes(contents), reply

    def wheels(self, index: Index, name: str) -> list[PublishedWheel] | None:
        """Returns the wheels of a distribution, or None if the index does not know the name."""
        url = index.url if index.is_flat else f"{index.url.rstrip('/')}/{name}/"
        path = local_path(url)
        if path is not None and not self.root.is_file(path):
            if index.is_flat or not self.root.is_file(f"{path}/index.html"):
                return self._in_folder(path, index, name)
            path = f"{path}/index.html"
        try:
            page = self._page(url, name) if path is None else self._local_page(path, name)
        except (ValueError, RecursionError, UnsupportedRepoVersionError) as error:
            raise FetchError(f"{host_of(url)} sent a page that is not an index's") from error
        if page is None:
            return None
        wheels = []
        for file in page.packages:
            file_name = unquote(urlsplit(file.url).path.rpartition("/")[2])
            # A page on the network must not lead to a file on this machine.
            is_allowed = path is not None or local_path(file.url) is None
            if is_allowed and is_wheel_of(name, file_name):
                wheels.append(_wheel(file, file_name, index))
        return wheels if wheels or (page.packages and not index.is_flat) else None

    def _page(self, url: str, name: str) -> ProjectPage | None:
        answer = self.read(url, ACCEPT_ANY)
        if answer is None:
            return None
        contents, reply = answer
        if "json" in reply.headers.get("Content-Type", ""):
            return ProjectPage.from_json_data(json.loads(contents), reply.url)
        return ProjectPage.from_html(name, contents, reply.url)

    def _local_page(self, path: str, name: str) -> ProjectPage:
        return ProjectPage.from_html(
            name, self.root.read_text(path), f"file://{self.root.absolute(path)}"
        )

    def _in_folder(self, folder: str, index: Index, name: str) -> list[PublishedWheel] | None:
        wheels = []
        for file_name in self.root.list_folder(folder):
            if is_wheel_of(name, file_name):
                wheels.append(
                    PublishedWheel(file_name, os.path.join(folder, file_name), origin=index)
                )
        return wheels or None


def _wheel(file: DistributionPackage, file_name: str, index: Index) -> PublishedWheel:
    try:
        requires_python = str(SpecifierSet(file.requires_python or ""))
    except InvalidSpecifier:
        requires_python = ""  # Installers ignore one that they cannot parse.
    return PublishedWheel(
        file_name,
        file.url.replace("${", "$%7B"),  # A page must not be able to ask for a variable's value.
        file.digests.get("sha256", "").lower(),
        file.size,
        str(file.upload_time.date()) if file.upload_time else "",
        file.is_yanked,
        requires_python,
        bool(file.has_metadata),
        index,
    )
