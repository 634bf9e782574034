"""A stand-in for the Hugging Face Hub on loopback, with the few routes that its client uses."""

import base64
import hashlib
import json
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

TOKEN = "stand-in"


@dataclass
class Repo:
    private: bool
    commits: dict = field(default_factory=lambda: {"0" * 40: {}})
    """Each one's files, oldest first."""

    @property
    def files(self):
        return [*self.commits.values()][-1]

    def commit(self, files):
        sha = f"{len(self.commits):040x}"
        self.commits[sha] = self.files | files
        return sha


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Routes)
        self.address, self.repos, self.asked = f"http://127.0.0.1:{self.server_port}", {}, []


class Routes(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def route(self):
        hub, path = self.server, urlsplit(self.path).path
        hub.asked.append(path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        is_owner = self.headers.get("Authorization") == f"Bearer {TOKEN}"
        if self.command in ("POST", "PUT") and not is_owner:
            return self.reply({"error": "Invalid username or password."}, 401)
        if path == "/api/validate-yaml":
            return self.reply({})
        if path == "/api/repos/create":
            asked = json.loads(body)
            name = f"{asked['organization']}/{asked['name']}"
            status = 409 if name in hub.repos else 200
            hub.repos.setdefault(name, Repo(is_private(asked)))
            return self.reply({"url": f"{hub.address}/{name}"}, status)

        parts = [*path.removeprefix("/api/models").split("/")[1:], "", "", ""]
        name, verb, revision, file = "/".join(parts[:2]), *parts[2:5]
        if (repo := hub.repos.get(name)) is None or (repo.private and not is_owner):
            return self.reply({}, 401, {"X-Error-Code": "RepoNotFound"})
        sha = [*repo.commits][-1] if revision in ("", "main") else revision
        if sha not in repo.commits:
            return self.reply({}, 404, {"X-Error-Code": "RevisionNotFound"})
        files = repo.commits[sha]
        if verb == "settings":
            repo.private = is_private(json.loads(body))
        if verb == "preupload":
            mode = {"uploadMode": "regular", "shouldIgnore": False}
            return self.reply({"files": [f | mode for f in json.loads(body)["files"]]})
        if verb == "commit":
            added = [json.loads(line)["value"] for line in body.splitlines()[1:]]
            sha = repo.commit({f["path"]: base64.b64decode(f["content"]) for f in added})
            return self.reply({"commitUrl": f"{hub.address}/{name}/commit/{sha}", "commitOid": sha})
        if verb == "tree":
            listed = [{"path": n, "size": len(c), "oid": digest(c)} for n, c in files.items()]
            return self.reply([entry | {"type": "file"} for entry in listed])
        if verb == "resolve" and file not in files:
            return self.reply({}, 404, {"X-Error-Code": "EntryNotFound"})
        if verb == "resolve":
            return self.reply(files[file], 200, {"X-Repo-Commit": sha, "ETag": digest(files[file])})
        siblings = [{"rfilename": name} for name in files]
        return self.reply({"id": name, "sha": sha, "private": repo.private, "siblings": siblings})

    do_GET = do_HEAD = do_POST = do_PUT = route

    def reply(self, content, status=200, headers=None):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)


def is_private(settings):
    return settings.get("private") or settings.get("visibility") == "private"


def digest(content):
    return hashlib.sha1(content).hexdigest()
