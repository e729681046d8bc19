"""Servers on loopback, in the layouts of Wikimedia's, Hugging Face's and ModelScope's."""

import hashlib
import json
import threading
import time
from collections import defaultdict
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

import yaml


class Files:
    """Serves `files`, with ETags, ranges and index pages. `faults` are used up in order."""

    def __init__(self):
        self.files, self.faults, self.requests = {}, defaultdict(list), []
        self.url, self.has_etags, self.has_ranges, self.has_head = "", True, True, True
        self.active, self.most_active, self.delay = set(), 0, 0

    def gets(self, ending):
        """The headers of each GET of a path."""
        return [h for method, path, h in self.requests if method == "GET" and path.endswith(ending)]

    def answer(self, path, query, headers):
        if path in self.files:
            return self.file(self.files[path], headers)
        below = {name.removeprefix(path) for name in self.files if name.startswith(path)}
        if any(name.startswith(f"{path}/") for name in self.files):
            return 301, {"Location": f"{path}/"}, b""
        if not (below and path.endswith("/")):
            return 404, {}, b""
        names = sorted({"".join(name.partition("/")[:2]) for name in below})
        links = "".join(f'<a href="{name}">{name}</a>\n' for name in ["../", *names])
        return 200, {"Content-Type": "text/html"}, f"<html><pre>{links}</pre></html>".encode()

    def file(self, data, headers):
        sent = {"ETag": f'"{hashlib.sha1(data).hexdigest()}"'} if self.has_etags else {}
        if not (self.has_ranges and "Range" in headers):
            return 200, sent, data
        first, _, last = headers["Range"].removeprefix("bytes=").partition("-")
        start, last = int(first), min(int(last or len(data)), len(data) - 1)
        if start >= len(data):
            return 416, {}, b""
        sent["Content-Range"] = f"bytes {start}-{last}/{len(data)}"
        return 206, sent, data[start : last + 1]


class Wikimedia(Files):
    def add_dump(self, date, parts, status="done", wiki="fiwiki", root=""):
        listed = {}
        for number, data in enumerate(parts, 1):
            for kind, content in (("%d.xml", data), ("-index%d.txt", b"unused")):
                name = f"{wiki}-{date}-pages-articles-multistream{kind % number}-p1p9.bz2"
                url = f"/{wiki}/{date}/{name}"
                self.files[root + url] = content
                sha1 = hashlib.sha1(content).hexdigest()
                listed[name] = {"size": len(content), "url": url, "sha1": sha1}
        jobs = {"articlesmultistreamdump": {"status": status, "files": listed}}
        self.files[f"{root}/{wiki}/{date}/dumpstatus.json"] = json.dumps({"jobs": jobs}).encode()

    def add_export(self, date, data, is_complete=True):
        folder = f"/other/mediawiki_content_current/fiwiki/{date}/xml/bzip2/"
        name = f"fiwiki-{date}-p1p9.xml.bz2"
        self.files[folder + name] = data
        if is_complete:
            line = f"{hashlib.sha256(data).hexdigest()}  {name}\n"
            self.files[folder + "SHA256SUMS"] = line.encode()


class Hub(Files):
    """One data set, acme/texts. With a `token`, it is private."""

    def __init__(self):
        super().__init__()
        self.commits, self.head, self.token = {}, None, None

    def push(self, files):
        self.head = hashlib.sha1(repr(files).encode()).hexdigest()
        self.commits[self.head] = files
        return self.head

    def answer(self, path, query, headers):
        is_allowed = self.token is None or headers.get("Authorization") == f"Bearer {self.token}"
        _, found, rest = path.partition("/datasets/acme/texts")
        if not (found and is_allowed):
            return 401, {"X-Error-Code": "RepoNotFound"}, b"{}"
        _, action, revision, name = [*rest.split("/", 3), "", "", ""][:4]
        commit = self.head if revision in ("", "main", "refs") else revision
        if (files := self.commits.get(commit)) is None:
            return 404, {"X-Error-Code": "RevisionNotFound"}, b"{}"
        if action == "resolve":
            status, sent, body = self.file(files[name], headers)
            return status, sent | {"X-Repo-Commit": commit}, body
        if action == "tree":
            return 200, {}, json.dumps([self._entry(*file) for file in files.items()]).encode()
        info = {"id": "acme/texts", "sha": commit}
        if "README.md" in files:
            info["cardData"] = yaml.safe_load(files["README.md"].split(b"---")[1])
        return 200, {}, json.dumps(info).encode()

    @staticmethod
    def _entry(name, data):
        entry = {"type": "file", "path": name, "size": len(data)}
        if name.endswith(".gz"):
            digest = hashlib.sha256(data).hexdigest()
            entry["lfs"] = {"oid": digest, "size": len(data), "pointerSize": 130}
        return entry | {"oid": hashlib.sha1(data).hexdigest()}


class ModelScope(Files):
    page_files, listed_files = 200, None

    def answer(self, path, query, headers):
        if path == "/api/v1/datasets/acme/texts/repo":
            return self.file(self.files[query["FilePath"]], headers)
        if path != "/api/v1/datasets/acme/texts/repo/tree":
            return 404, {}, b'{"Code": 10020101002, "Message": "not found"}'
        listed = [
            {"Path": name, "Type": "blob", "Size": len(data)}
            | {"Sha256": hashlib.sha256(data).hexdigest()}
            for name, data in self.files.items()
        ]
        size = min(int(query["PageSize"]), self.page_files)
        first = (int(query["PageNumber"]) - 1) * size
        page = {"Data": {"Files": listed[: self.listed_files][first : first + size]}}
        return 200, {}, json.dumps({"Code": 200, "TotalCount": len(listed)} | page).encode()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site, url = self.server.site, urlsplit(self.path)
        path = unquote(url.path)
        site.requests.append((self.command, path, self.headers))
        status, headers, body = site.answer(path, dict(parse_qsl(url.query)), self.headers)
        if self.command == "HEAD" and not site.has_head:
            status = 403
        faults = (pending for ending, pending in site.faults.items() if path.endswith(ending))
        pending = next(faults, None) if self.command == "GET" else None
        fault = pending.pop(0) if pending else None
        if fault == "reset":
            self.connection.close()
            return
        if isinstance(fault, tuple):
            (status, headers), body = fault, b""
        site.active.add(self)
        site.most_active = max(site.most_active, len(site.active))
        if site.delay:
            time.sleep(site.delay)
        site.active.remove(self)
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            spoiled = {"cut": body[: len(body) // 2], "silent": b"", "corrupt": body[::-1]}
            self.wfile.write(spoiled[fault] if isinstance(fault, str) else body)

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(site):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.site, site.url = site, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield site
        finally:
            server.shutdown()
