"""A package index on this machine's loopback, which serves the files of one folder."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


class PackageIndex(ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder = folder
        self.url = f"http://127.0.0.1:{self.server_port}/simple/"
        self.yanked = set()
        self.requires_python = {}  # by the name of a wheel
        self.asked = set()  # the projects whose pages were read
        self.fetched = set()  # the names of the wheels that were read
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def files(self, project):
        files = []
        for path in sorted(self.folder.glob(f"{project.replace('-', '_')}-*")):
            file = {
                "filename": path.name,
                "url": f"/files/{path.name}",
                "hashes": {"sha256": hashlib.sha256(path.read_bytes()).hexdigest()},
                "size": path.stat().st_size,
                "upload-time": "2030-01-01T00:00:00Z",
                "yanked": path.name in self.yanked,
                "requires-python": self.requires_python.get(path.name),
            }
            files.append(file)
        return files


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(self._answer())

    def do_HEAD(self):
        self._answer()

    def _answer(self):
        """Sends the headers, and returns the body."""
        _, kind, name, *_ = unquote(self.path).split("/")
        status, media_type = 200, "application/octet-stream"
        if kind == "simple":
            self.server.asked.add(name)
            media_type, body = self._page(name)
        else:
            self.server.fetched.add(name)
            body = (self.server.folder / name).read_bytes()
            if "Range" in self.headers:
                start, end = re.findall(r"(\d*)-(\d*)", self.headers["Range"])[0]
                first = int(start) if start else max(len(body) - int(end), 0)
                last = min(int(end), len(body) - 1) if start and end else len(body) - 1
                span = f"bytes {first}-{last}/{len(body)}"
                status, body = 206, body[first : last + 1]
        self.send_response(status)
        if status == 206:
            self.send_header("Content-Range", span)
        self.send_header("Content-Type", media_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return body

    def _page(self, project):
        files = self.server.files(project)
        if "json" in self.headers.get("Accept", ""):
            page = {"meta": {"api-version": "1.1"}, "name": project, "files": files}
            page["versions"] = sorted({file["filename"].split("-")[1] for file in files})
            return "application/vnd.pypi.simple.v1+json", json.dumps(page).encode()
        links = []
        for file in files:
            url = f"{file['url']}#sha256={file['hashes']['sha256']}"
            links.append(f'<a href="{url}">{file["filename"]}</a>')
        return "text/html", "\n".join(links).encode()

    def log_message(self, *_):
        pass
