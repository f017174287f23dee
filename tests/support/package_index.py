"""A package index on this machine's loopback, which serves the files of one folder.

It has pages under /simple/, a page of links at /links/, and the files under /files/. It also
answers requests that are sent to it as to a proxy, whichever host they name.
"""

import base64
import hashlib
import json
import re
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import unquote, urlsplit


class Request(NamedTuple):
    target: str  # a path or, for a proxy, a whole URL
    range: str
    login: str  # as in `user:password`


class PackageIndex(ThreadingHTTPServer):
    def __init__(self, folder, tls=None):
        """`tls` is an `ssl.SSLContext`, for HTTPS."""
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.folder = folder
        self.host = f"127.0.0.1:{self.server_port}"
        self.address = f"{'https' if tls else 'http'}://{self.host}"
        self.url = f"{self.address}/simple/"
        # What it serves
        self.yanked = set()
        self.requires_python = {}  # by the name of a wheel
        self.has_every_page = True  # whether an unknown name has an empty page, and not a 404
        self.serves_json = True
        self.serves_ranges = True
        self.serves_metadata = False  # as in PEP 658
        self.lists_hashes = True
        self.login = ""  # the `user:password` that it demands
        self.intercept = lambda handler: False  # It returns true if it has answered the request.
        # What it has seen
        self.connections = 0
        self.requests = []
        self.asked = set()  # the projects whose pages were read
        self.fetched = set()  # the names of the wheels that were read
        self.bytes_served = 0  # of wheels
        self.is_closed = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def url_with(self, login):
        return self.url.replace("://", f"://{login}@")

    def files(self, project=None):
        files = []
        for path in sorted(self.folder.glob(f"{(project or '*').replace('-', '_')}-*")):
            digest = hashlib.sha256(path.read_bytes()).hexdigest()
            file = {
                "filename": path.name,
                "url": f"/files/{path.name}",
                "hashes": {"sha256": digest} if self.lists_hashes else {},
                "size": path.stat().st_size,
                "upload-time": "2030-01-01T00:00:00Z",
                "yanked": path.name in self.yanked,
                "requires-python": self.requires_python.get(path.name),
                "core-metadata": self.serves_metadata,
            }
            files.append(file)
        return files

    def verify_request(self, request, client_address):
        self.connections += 1
        return True

    def handle_error(self, request, client_address):
        if not isinstance(sys.exc_info()[1], OSError):  # A client may hang up at any time.
            super().handle_error(request, client_address)

    def server_close(self):
        self.is_closed.set()
        self.shutdown()
        super().server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    kind = name = ""  # the first two parts of the path

    def do_GET(self):
        server = self.server
        login = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic "))
        server.requests.append(Request(self.path, self.headers.get("Range", ""), login.decode()))
        _, self.kind, self.name, *_ = f"{unquote(urlsplit(self.path).path)}/".split("/")
        if server.login and login.decode() != server.login:
            self.reply(401, headers={"WWW-Authenticate": 'Basic realm="index"'})
        elif not server.intercept(self):
            self.reply(*self.usual_answer())

    def do_HEAD(self):
        self.do_GET()

    def do_CONNECT(self):
        self.server.requests.append(Request(self.path, "", ""))
        self.reply(403)

    def reply(self, status, body=b"", headers=None):
        """A Content-Length of None is left out."""
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            if value is not None:
                self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            if self.kind == "files":
                self.server.bytes_served += len(body)
            self.wfile.write(body)
        return True

    def usual_answer(self):
        """Returns the status, the body and the headers."""
        if self.kind not in ("simple", "links", "files"):
            return 404, b"", {}
        if self.kind == "links":
            return 200, links_to(self.server.files()).encode(), {"Content-Type": "text/html"}
        if self.kind == "simple":
            return self._page()
        path = self.server.folder / self.name.removesuffix(".metadata")
        if not path.is_file():
            return 404, b"", {}
        if self.name.endswith(".metadata"):
            with zipfile.ZipFile(path) as wheel:
                (member,) = (name for name in wheel.namelist() if name.endswith("/METADATA"))
                return 200, wheel.read(member), {}
        self.server.fetched.add(self.name)
        return self.part_of(path.read_bytes())

    def part_of(self, body):
        """Answers with as much of a file as was asked for."""
        headers = {"Content-Type": "application/octet-stream"}
        if "Range" not in self.headers or not self.server.serves_ranges:
            return 200, body, headers
        start, end = re.findall(r"(\d*)-(\d*)", self.headers["Range"])[0]
        first = int(start) if start else max(len(body) - int(end), 0)
        last = min(int(end), len(body) - 1) if start and end else len(body) - 1
        headers["Content-Range"] = f"bytes {first}-{last}/{len(body)}"
        return 206, body[first : last + 1], headers

    def _page(self):
        self.server.asked.add(self.name)
        files = self.server.files(self.name)
        if not (files or self.server.has_every_page):
            return 404, b"", {}
        if self.server.serves_json and "json" in self.headers.get("Accept", ""):
            page = {"meta": {"api-version": "1.1"}, "name": self.name, "files": files}
            page["versions"] = sorted({file["filename"].split("-")[1] for file in files})
            media_type = "application/vnd.pypi.simple.v1+json"
            return 200, json.dumps(page).encode(), {"Content-Type": media_type}
        return 200, links_to(files).encode(), {"Content-Type": "text/html"}

    def log_message(self, *_):
        pass


def links_to(files):
    """Returns the HTML of PEP 503."""
    links = []
    for file in files:
        fragment = "".join(f"#{kind}={digest}" for kind, digest in file["hashes"].items())
        attributes = f'href="{file["url"]}{fragment}"'
        if file["yanked"]:
            attributes += ' data-yanked=""'
        if file["core-metadata"]:
            attributes += ' data-core-metadata="true"'
        links.append(f"<a {attributes}>{file['filename']}</a>")
    return "\n".join(links)
