"""nginx on loopback, run from the shipped configuration with only its addresses and paths changed."""

import json
import socket
import ssl
import subprocess
import uuid
from contextlib import closing, contextmanager
from pathlib import Path

import httpx
from websockets.sync.client import connect

from tests.support.server import wait_until

ROOT = Path(__file__).parents[2]
NAME = "chat.example.org"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _is_listening(port):
    with closing(socket.socket()) as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Proxy:
    def __init__(self, folder):
        self.folder, self.port, self.plain_port = folder, free_port(), free_port()
        subject = ["-subj", f"/CN={NAME}", "-addext", f"subjectAltName=DNS:{NAME},IP:127.0.0.1"]
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", "privkey.pem"]
        openssl = ["openssl", "req", "-x509", "-out", "fullchain.pem", *key, *subject]
        subprocess.run(openssl, cwd=folder, check=True, capture_output=True)
        self.tls = ssl.create_default_context(cafile=folder / "fullchain.pem")
        self.http = httpx.Client(
            base_url=f"https://127.0.0.1:{self.port}", headers={"Host": NAME}, verify=self.tls, trust_env=False
        )

    @contextmanager
    def in_front_of(self, ports):
        site = (ROOT / "deploy" / "nginx.conf").read_text()
        for shipped, here in {
            "server 127.0.0.1:8000;": " ".join(f"server 127.0.0.1:{port};" for port in ports),
            "listen 80;": f"listen 127.0.0.1:{self.plain_port};",
            "listen 443 ": f"listen 127.0.0.1:{self.port} ",
            f"/etc/letsencrypt/live/{NAME}": self.folder,
            "/var/log/nginx": self.folder,
        }.items():
            assert shipped in site
            site = site.replace(shipped, str(here))
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        paths = " ".join(f"{kind}_temp_path {self.folder / kind};" for kind in kinds)
        main = f"daemon off; master_process off; pid {self.folder}/pid; events {{}} http {{ access_log off; {paths}"
        (self.folder / "nginx.conf").write_text(f"{main}\n{site}}}")
        with subprocess.Popen(["nginx", "-e", "stderr", "-c", self.folder / "nginx.conf"]) as nginx:
            try:
                wait_until(lambda: nginx.poll() is not None or _is_listening(self.port))
                assert nginx.poll() is None, "nginx refused its configuration"
                yield self
            finally:
                nginx.terminate()

    def socket(self, cookie, origin=f"https://{NAME}"):
        """As a browser opens it. The name is never looked up."""
        return connect(
            f"wss://{NAME}/ws/chat",
            sock=socket.create_connection(("127.0.0.1", self.port)),
            ssl=self.tls,
            origin=origin,
            additional_headers={"Cookie": cookie},
            proxy=None,
        )

    def say(self, cookie, text, conversation=None):
        """On a socket of its own. Returns the last frame of each type."""
        with self.socket(cookie) as chat:
            message = {"type": "message", "id": uuid.uuid4().hex, "text": text, "conversation": conversation}
            chat.send(json.dumps(message))
            frames = {}
            while not frames.keys() & {"done", "error"}:
                frame = json.loads(chat.recv(60))
                frames[frame["type"]] = frame
        return frames

    def logged(self):
        return "".join(path.read_text() for path in self.folder.glob("*.log"))
