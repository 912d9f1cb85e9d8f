"""A stand-in for the Hub on loopback, for the real clients: repositories, LFS, accounts, limits and faults."""

import base64
import hashlib
import json
import math
import re
import threading
from collections import Counter
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import NamedTemporaryFile
from urllib.parse import parse_qs, unquote, urlsplit

import hf_xet
import yaml
from support.cards import blocks
from support.commands import without_prelingual

TOKEN, READER, NARROW = (f"hf_{letter * 34}" for letter in "WRN")
ROLES = {TOKEN: "write", READER: "read", NARROW: "fineGrained"}
LARGE = (".safetensors", ".parquet")
DATE = "2027-01-01T00:00:00.000Z"
LIMITS = {"api": (1000, 300), "resolvers": (5000, 300), "commits": (128, 3600), "creation": (300, 86_400)}
"""A free account's calls in so many seconds. The first two are in the Hub's docs, and the others in its refusals."""
MAX_COMMIT_FILES = 100
# Without this, `datasets` would ask a second host for a Parquet export.
NO_EXPORT = "import datasets.config; datasets.config.USE_PARQUET_EXPORT = False\n"


class Refusal(Exception):
    def __init__(self, status, code=None, **body):
        self.answer = status, body or {"error": "refused"}, {"X-Error-Code": code} if code else {}


class Repo:
    def __init__(self, private):
        self.private, self.commits, self.tags = private, {}, {}
        self.branches = {"main": self.commit(None, {".gitattributes": b""})}

    def commit(self, parent, files):
        """Named by content, so that two hubs with the same history have the same ids."""
        name = hashlib.sha1(repr([parent, sorted((path, oid(path, data)) for path, data in files.items())]).encode())
        self.commits[name.hexdigest()] = parent, files
        return name.hexdigest()

    def resolve(self, revision):
        found = {**dict(zip(self.commits, self.commits, strict=True)), **self.tags, **self.branches}.get(
            revision or "main"
        )
        if not found:
            raise Refusal(404, "RevisionNotFound")
        return found

    def files(self, revision="main"):
        return self.commits[self.resolve(revision)][1]

    def edit(self, changed):
        self.branches["main"] = self.commit(self.branches["main"], self.files() | changed)


def oid(path, data):
    return (
        hashlib.sha256(data).hexdigest()
        if path.endswith(LARGE)
        else hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()
    )


def entry(path, files, xet_v2):
    """A Xet V2 repository gives a large file no SHA-256, and may have git ids of 64 digits."""
    if path not in files:
        return {"type": "directory", "path": path, "oid": "0" * 40}
    data = files[path]
    found = {"type": "file", "path": path, "size": len(data), "oid": oid("", data)}
    if not path.endswith(LARGE):
        return found | ({"oid": hashlib.sha256(b"blob %d\0" % len(data) + data).hexdigest()} if xet_v2 else {})
    if not xet_v2:
        return found | {"lfs": {"oid": oid(path, data), "size": len(data), "pointerSize": 1}}
    with NamedTemporaryFile() as file:
        Path(file.name).write_bytes(data)
        return found | {"oid": "1" * 64, "xetHash": hf_xet.hash_files([file.name])[0].hash}


def kind_of(method, path):
    """A request without its repository, revision and file, such as "POST commit"."""
    known = "whoami|validate-yaml|repos/create|collections.*/items|collections|objects/batch|^/lfs|auth-check|refs|tree"
    verb = re.search(f"{known}|resolve|preupload|commits|commit|branch|tag|paths-info|$", path)[0]
    return f"{method} {verb.rpartition('/')[2] or 'info'}"


def paths_of(files):
    return sorted({*files, *(str(parent) for path in files for parent in Path(path).parents)} - {"."})


class Hub:
    """The account `me` may write to `org`, and only read in `guests`."""

    def __init__(self, sleeps):
        self.url, self.lock = "", threading.Lock()
        self.sleeps = sleeps
        """The hub's clock moves only when the client sleeps, which it writes to this file instead."""
        self.clear()

    def clear(self):
        self.repos, self.large, self.collections, self.requests, self.fault = {}, {}, {}, [], None
        self.limits, self.used, self.refused, self.xet_v2 = dict(LIMITS), Counter(), Counter(), False
        self.sleeps.write_text("")

    def now(self):
        return sum(map(float, self.sleeps.read_text().split()))

    def count(self, kind):
        """Count a request against its quotas, which have fixed windows, and refuse it as the Hub does."""
        general = [] if "lfs" in kind else ["resolvers" if "resolve" in kind else "api"]
        for name in [*general, *{"POST commit": ["commits"], "POST create": ["creation"]}.get(kind, [])]:
            most, seconds = self.limits[name]
            window, passed = divmod(self.now(), seconds)
            if self.used[name, window] >= most:
                self.refused[name] += 1
                left = math.ceil(seconds - passed)
                words = f"You can retry this action in about {math.ceil(left / 60)} minutes."
                refusal = Refusal(429, error="Too many requests" if name in general else words)
                refusal.answer[2]["RateLimit"] = f'"{name}";r=0;t={left}' if name in general else '"api";r=9;t=1'
                raise refusal
            self.used[name, window] += 1

    def add(self, kind, name, folder):
        repo = self.repos[kind, name] = Repo(private=False)
        repo.edit(
            {
                path.relative_to(folder).as_posix(): path.read_bytes()
                for path in Path(folder).rglob("*")
                if path.is_file()
            }
        )

    def state(self):
        return {key: (repo.private, dict(repo.branches), dict(repo.tags)) for key, repo in self.repos.items()}, repr(
            self.collections
        )

    def writes(self):
        return [
            (method, path)
            for method, path, _ in self.requests
            if method not in ("GET", "HEAD") and "paths-info" not in path
        ]

    def answer(self, method, url, token, body):
        path = url.path
        if method not in ("GET", "HEAD") and not re.search("paths-info|validate-yaml|^/lfs/", path) and token != TOKEN:
            raise Refusal(403 if token in ROLES else 401)
        if path == "/api/whoami-v2":
            if token not in ROLES:
                raise Refusal(401)
            orgs = [{"name": "org", "roleInOrg": "write"}, {"name": "guests", "roleInOrg": "read"}]
            return {"name": "me", "orgs": orgs, "auth": {"accessToken": {"role": ROLES[token]}}}
        if path == "/api/validate-yaml":
            metadata = yaml.safe_load(json.loads(body)["content"].split("---\n")[1])
            if metadata.get("license", "mit") not in ("mit", "apache-2.0", "cc-by-4.0"):
                raise Refusal(400, errors=[{"message": "unknown license"}])
            for result in (result for model in metadata.get("model-index", ()) for result in model["results"]):
                if not re.fullmatch(r"([\w-]+/)?[\w.-]+", result["dataset"]["type"]):
                    raise Refusal(400, errors=[{"message": "dataset.type fails to match the required pattern"}])
            return {"errors": [], "warnings": []}
        if path == "/api/repos/create":
            return self.create(json.loads(body))
        if path.startswith("/api/collections"):
            return self.collect(path.split("/")[3:], json.loads(body or "{}"))
        if path.startswith("/lfs/"):
            self.large[hashlib.sha256(body).hexdigest()] = body
            return {}
        if path.endswith("/info/lfs/objects/batch"):
            upload = {"actions": {"upload": {"href": f"{self.url}/lfs/"}}}
            return {
                "objects": [
                    each | ({} if each["oid"] in self.large else upload) for each in json.loads(body)["objects"]
                ]
            }
        match = re.fullmatch(r"(?:/api)?(?:/(dataset|model)s)?/([^/]+/[^/]+)(?:/([^/]+))?(?:/([^/]+))?/?(.*)", path)
        repo = match and self.repos.get((match[1] or "model", match[2]))
        if not repo or (repo.private and token not in ROLES):
            raise Refusal(404, "RepoNotFound")
        verb, revision, rest = match[3], unquote(match[4] or "main"), unquote(match[5])
        if verb == "auth-check" and token != TOKEN:
            raise Refusal(403)
        if method in ("GET", "HEAD") or verb == "paths-info":
            return self.read(repo, match[2], verb, revision, rest, parse_qs(body.decode() or url.query))
        return self.write(repo, verb if method == "POST" else "delete", revision, body)

    def create(self, asked):
        key = asked.get("type", "model"), f"{asked['organization']}/{asked['name']}"
        url = f"{self.url}/{'datasets/' * (key[0] == 'dataset')}{key[1]}"
        if key in self.repos:
            raise Refusal(409, url=url)
        self.repos[key] = Repo(asked.get("visibility") == "private")
        return {"url": url}

    def collect(self, parts, asked):
        slug = "/".join(parts[:2]) or f"{asked['namespace']}/{asked['title']}-{'0' * 24}"
        if not parts and slug in self.collections:
            raise Refusal(409, slug=slug)
        found = self.collections.setdefault(slug, {**asked, "items": []})
        if "item" in asked:
            found["items"].append({**asked["item"], "_id": "0", "position": len(found["items"])})
        return {**found, "slug": slug, "owner": {}, "lastUpdated": DATE, "position": 0, "theme": "", "upvotes": 0}

    def read(self, repo, name, verb, revision, path, query):
        if verb == "auth-check":
            return {}
        if verb == "refs":
            listed = {
                kind: [{"name": ref, "ref": ref, "targetCommit": commit} for ref, commit in getattr(repo, kind).items()]
                for kind in ("branches", "tags")
            }
            return {**listed, "converts": []}
        commit, files = repo.resolve(revision), repo.files(revision)
        if verb == "commits":
            history = [commit]
            while parent := repo.commits[history[-1]][0]:
                history.append(parent)
            return [{"id": each, "authors": [], "date": DATE, "title": "", "message": ""} for each in history]
        if verb == "paths-info":
            return [entry(each, files, self.xet_v2) for each in query["paths"] if each in paths_of(files)]
        if path and path not in paths_of(files):
            raise Refusal(404, "EntryNotFound")
        if verb == "resolve":
            return 200, files[path], {"ETag": oid(path, files[path]), "X-Repo-Commit": commit}
        if verb == "tree":
            below = [each for each in paths_of(files) if not path or each.startswith(f"{path}/")]
            deep = query.get("recursive", [""])[0].lower() == "true"
            return [entry(each, files, self.xet_v2) for each in below if deep or Path(each).parent == Path(path)]
        return {"id": name, "sha": commit, "private": repo.private, "siblings": [{"rfilename": each} for each in files]}

    def write(self, repo, verb, revision, body):
        if verb == "delete":
            del repo.branches[revision]
            return {}
        asked = [json.loads(line) for line in body.splitlines()]
        if verb in ("branch", "tag"):
            refs, name, start = (
                (repo.branches, revision, asked[0].get("startingPoint"))
                if verb == "branch"
                else (repo.tags, asked[0]["tag"], revision)
            )
            if name in refs:
                raise Refusal(409)
            refs[name] = repo.resolve(start)
            return {}
        head, files = repo.resolve(revision), dict(repo.files(revision))
        if verb == "preupload":
            names = [file["path"] for file in asked[0]["files"]]
            modes = {name: "lfs" if name.endswith(LARGE) else "regular" for name in names}
            return {
                "files": [
                    {
                        "path": name,
                        "uploadMode": modes[name],
                        "shouldIgnore": False,
                        "oid": oid(name, files[name]) if name in files else None,
                    }
                    for name in names
                ]
            }
        if len(asked) - 1 > MAX_COMMIT_FILES:
            raise Refusal(504)
        for line in asked:
            key, value = line["key"], line["value"]
            if key == "header" and value.get("parentCommit", head) != head:
                raise Refusal(412)
            if key == "deletedFile":
                del files[value["path"]]
            elif key != "header":
                files[value["path"]] = (
                    self.large[value["oid"]] if key == "lfsFile" else base64.b64decode(value["content"])
                )
        repo.branches[revision] = repo.commit(head, files)
        return {"commitOid": repo.branches[revision], "commitUrl": f"{self.url}/a/b/commit/{repo.branches[revision]}"}


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        hub, body = self.server.hub, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        with hub.lock:
            hub.requests.append((self.command, self.path, body))
            fault = hub.fault and hub.fault(len(hub.requests))
            try:
                if fault in (429, 500):
                    raise Refusal(fault)
                hub.count(kind_of(self.command, self.path))
                answer = hub.answer(self.command, urlsplit(self.path), token, body)
            except Refusal as refusal:
                answer = refusal.answer
        if fault != "drop":  # the request took effect, and the client never hears of it
            self.send(*(answer if isinstance(answer, tuple) else (200, answer, {})))

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = answer

    def send(self, status, body, headers):
        if not isinstance(body, bytes):
            body, headers = json.dumps(body).encode(), {"Content-Type": "application/json", **headers}
        elif span := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")):
            status, body = 206, body[int(span[1]) : int(span[2] or len(body)) + 1]
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@contextmanager
def serve(cache):
    """Yield a hub. With its `environment`, a new process takes it for the real one, and is logged in."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        hub = server.hub = Hub(Path(cache, "sleeps"))
        hub.url = f"http://127.0.0.1:{server.server_port}"
        hub.environment = {
            "HF_ENDPOINT": hub.url,
            "HF_HOME": str(cache),
            "HF_TOKEN": TOKEN,
            "HF_HUB_OFFLINE": "0",
            "HF_HUB_DISABLE_XET": "1",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_UPDATE_DOWNLOAD_COUNTS": "0",
            "DISABLE_SAFETENSORS_CONVERSION": "1",
        }
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
        try:
            yield hub
        finally:
            server.shutdown()


def as_outside_user(hub, code):
    """Run code with an empty cache and no prelingual, and return the JSON that it prints last."""
    return without_prelingual(NO_EXPORT + code, **hub.environment | {"HF_HOME": str(Path("empty").absolute())})


def cards_of(hub):
    return {key: repo.files()["README.md"].decode() for key, repo in hub.repos.items()}


def run_snippets(hub, cards):
    """Run the Python of each card as written, but with one step of training."""
    codes = [code for card in cards for code in blocks(card, "python")]
    codes = [re.sub(r"(max_steps|warmup_steps|num_decay_steps)(\W+)\d+", r"\1\g<2>1", code) for code in codes]
    return as_outside_user(hub, f"print(len([exec(code, {{}}) for code in {codes}]))")
