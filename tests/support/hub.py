"""A read-only stand-in for the Hub on loopback, for the real clients. It serves folders as repositories."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

COMMIT = "c" * 40
API = re.compile(r"/api/(?:models|datasets)/([^/]+/[^/]+)(?:/(revision|tree|paths-info)/([^/]+)/?(.*))?")
FILE = re.compile(r"(?:/datasets)?/([^/]+/[^/]+)/(resolve)/([^/]+)/(.+)")
# Without this, `datasets` would ask a second host for a Parquet export.
CLIENT = "import datasets.config as c; c.USE_PARQUET_EXPORT = False; from prelingual.cli import main; main()"


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        url = urlsplit(self.path)
        match = API.fullmatch(url.path) or FILE.fullmatch(url.path)
        if not match or not (repo := self.server.root / match[1]).is_dir():
            return self.send(404, headers={"X-Error-Code": "RepoNotFound"})
        if match[3] not in (None, "main", COMMIT):
            return self.send(404, headers={"X-Error-Code": "RevisionNotFound"})
        path = repo / unquote(match[4] or "")
        if not path.exists():
            return self.send(404, headers={"X-Error-Code": "EntryNotFound"})
        if match[2] == "resolve":
            return self.send_file(path.read_bytes())
        if match[2] == "paths-info":
            names = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())["paths"]
            body = [entry(repo, repo / name) for name in names if (repo / name).exists()]
        elif match[2] == "tree":
            body = [entry(repo, file) for file in path.glob("**/*" if "recursive=true" in url.query.lower() else "*")]
        else:
            files = [{"rfilename": str(file.relative_to(repo))} for file in repo.rglob("*") if file.is_file()]
            body = {"id": match[1], "sha": COMMIT, "siblings": files}
        return self.send(200, json.dumps(body).encode())

    do_GET = do_HEAD = do_POST = answer

    def send_file(self, content):
        headers = {"ETag": hashlib.sha1(content).hexdigest()}
        if span := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")):
            return self.send(206, content[int(span[1]) : int(span[2]) + 1], headers)
        return self.send(200, content, headers)

    def send(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in {"X-Repo-Commit": COMMIT, "Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


def entry(repo, path):
    kind = "directory" if path.is_dir() else "file"
    oid = hashlib.sha1(path.read_bytes() if path.is_file() else b"").hexdigest()
    return {"type": kind, "path": str(path.relative_to(repo)), "size": path.stat().st_size, "oid": oid}


@contextmanager
def serve(root, cache):
    """Yield the environment in which a new process takes `root/ORG/NAME` for the Hub's repositories."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.root = root
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield {
                "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
                "HF_HOME": str(cache),
                "HF_HUB_OFFLINE": "0",
                "HF_HUB_DISABLE_XET": "1",
                "HF_HUB_DISABLE_TELEMETRY": "1",
                "HF_UPDATE_DOWNLOAD_COUNTS": "0",
            }
        finally:
            server.shutdown()
