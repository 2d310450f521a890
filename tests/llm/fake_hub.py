"""A model hub on loopback, with the faults of a home line."""

import hashlib
import json
import threading
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class FakeHub:
    def __init__(self):
        self.repositories = {}
        # (file name, first byte asked for) of each download.
        self.downloads = []
        # The next downloads are cut after this many bytes each.
        self.cuts = deque()
        self.obeys_range = True
        self.damages = False
        # Repositories whose files are described, and then refused.
        self.withheld = set()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.hub = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def downloaded(self):
        return [name for name, _ in self.downloads]

    def stop(self):
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_HEAD(self):
        *_, content = self._file()
        if content is None:
            return self._answer(404)
        return self._answer(200, len(content), ETag=f'"{hashlib.sha256(content).hexdigest()}"')

    def do_GET(self):
        hub = self.server.hub
        if self.path.startswith("/api/models/"):
            return self._list(self.path.removeprefix("/api/models/").partition("/tree/")[0])
        repo, name, content = self._file()
        if repo in hub.withheld:
            return self._answer(403)
        start = int(self.headers["Range"].removeprefix("bytes=").removesuffix("-"))
        hub.downloads.append((name, start))
        body = content[start:] if hub.obeys_range else content
        body = body[::-1] if hub.damages else body
        sent = body[: hub.cuts.popleft()] if hub.cuts else body
        return self._answer(206 if hub.obeys_range else 200, len(body), sent)

    def _file(self):
        repo, _, name = self.path[1:].partition("/resolve/main/")
        return repo, name, self.server.hub.repositories.get(repo, {}).get(name)

    def _list(self, repo):
        if (files := self.server.hub.repositories.get(repo)) is None:
            return self._answer(404)
        body = json.dumps([{"type": "file", "path": name, "size": 1, "oid": "0"} for name in files]).encode()
        return self._answer(200, len(body), body)

    def _answer(self, status, length=0, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content-Length": length, **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)
