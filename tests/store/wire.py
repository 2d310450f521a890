"""Stands between the product and a server that other tests share, so that a test can take that server away."""

import select
import socket
import socketserver
import threading
from contextlib import suppress
from urllib.parse import urlsplit


class Wire(socketserver.ThreadingTCPServer):
    """`url` leads to the server while `state` is "up". "down" hangs up on everyone, and "frozen" says nothing."""

    daemon_threads = True

    def __init__(self, url):
        super().__init__(("127.0.0.1", 0), _Relay)
        parts = urlsplit(url)
        self.target, self.state = (parts.hostname, parts.port), "up"
        self.url = url.replace(f"{parts.hostname}:{parts.port}", f"127.0.0.1:{self.server_address[1]}")
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.state = "down"
        self.shutdown()
        self.server_close()


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        with suppress(OSError), socket.create_connection(self.server.target) as far:
            other = {self.request: far, far: self.request}
            for end in other:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while self.server.state != "down":
                for end in select.select(other, [], [], 0.02)[0]:
                    if not (data := end.recv(65536)) or self.server.state == "down":
                        return
                    if self.server.state == "up":
                        other[end].sendall(data)
