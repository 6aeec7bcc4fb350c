"""A loopback mock of the Hub for `datasets`. Import the fixture `hub_server` into a test module."""

import hashlib
import json
import socket
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import parse_qs, unquote, urlsplit

import pytest


class HubServer(ThreadingHTTPServer):
    """Serves the repositories of `add_dataset`. A download of a path in `failing_paths` gets status 403."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), HubRequestHandler)
        self.endpoint = f"http://127.0.0.1:{self.server_port}"
        self.repositories, self.failing_paths = {}, set()

    def add_dataset(self, name, files, revision="main"):
        """Publish `files`, a dict of path to text, bytes or JSON Lines rows, and return its URL."""
        contents = {path: encode_content(content) for path, content in files.items()}
        commit = hashlib.sha1(repr((name, contents)).encode()).hexdigest()
        self.repositories.setdefault(name, {}).update(dict.fromkeys((revision, commit), (commit, contents)))
        return f"hf://datasets/{name}"


def encode_content(content):
    if isinstance(content, list):
        content = "".join(json.dumps(row) + "\n" for row in content)
    return content.encode() if isinstance(content, str) else content


def list_entries(files):
    entries = {}
    for path, content in files.items():
        parts, oid = path.split("/"), hashlib.sha1(content).hexdigest()
        for depth in range(1, len(parts)):
            directory = "/".join(parts[:depth])
            entries[directory] = {"type": "directory", "path": directory, "oid": oid}
        entries[path] = {"type": "file", "path": path, "size": len(content), "oid": oid}
    return entries


class HubRequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        parts = [unquote(part) for part in url.path.removeprefix("/api").split("/")[2:]]
        name = "/".join(parts[:2])
        if name not in self.server.repositories:
            return self.send_content(404, headers={"X-Error-Code": "RepoNotFound"})
        action, revision, *path_parts = parts[2:] or ["revision", "main"]
        if revision not in self.server.repositories[name]:
            return self.send_content(404, headers={"X-Error-Code": "RevisionNotFound"})
        commit, files = self.server.repositories[name][revision]
        path, entries = "/".join(path_parts), list_entries(files)
        headers = {"X-Repo-Commit": commit}
        if action == "revision":
            return self.send_json({"id": name, "sha": commit, "siblings": [{"rfilename": f} for f in files]})
        if action == "paths-info":
            paths = json.loads(body)["paths"] if body.startswith("{") else parse_qs(body)["paths"]
            return self.send_json([entries[key] for key in paths if key in entries])
        if action == "tree" and (not path or (path in entries and path not in files)):
            prefix, is_recursive = path and f"{path}/", "recursive=true" in url.query.lower()
            keys = [key for key in entries if key.startswith(prefix)]
            return self.send_json([entries[k] for k in keys if is_recursive or "/" not in k[len(prefix) :]])
        if action != "resolve" or path not in files:
            return self.send_content(404, headers=headers | {"X-Error-Code": "EntryNotFound"})
        if path in self.server.failing_paths:
            return self.send_content(403)
        headers["ETag"] = entries[path]["oid"]
        if byte_range := self.headers.get("Range"):
            start, end = byte_range.removeprefix("bytes=").split("-")
            return self.send_content(206, files[path][int(start) : int(end) + 1 if end else None], headers)
        return self.send_content(200, files[path], headers)

    do_HEAD = do_POST = do_GET

    def send_json(self, value):
        self.send_content(200, json.dumps(value).encode(), {"Content-Type": "application/json"})

    def send_content(self, status, content=b"", headers=None):
        self.send_response(status)
        for key, value in {"Content-Length": str(len(content)), **(headers or {})}.items():
            self.send_header(key, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    def log_message(self, *arguments):
        """Keep the access log out of the captured output."""


@pytest.fixture
def hub_server(tmp_path_factory, monkeypatch):
    """A running `HubServer` as `HF_ENDPOINT`. Any other connection is blocked, and fails the test."""
    from datasets import config
    from huggingface_hub import HfFileSystem, close_session, constants

    server, cache = HubServer(), tmp_path_factory.mktemp("hub-cache")
    for module, name in (
        (constants, "HUGGINGFACE_CO_URL_TEMPLATE"),
        (config, "HUB_DATASETS_URL"),
        (config, "HF_ENDPOINT"),
        (constants, "ENDPOINT"),
    ):
        monkeypatch.setattr(module, name, getattr(module, name).replace(constants.ENDPOINT, server.endpoint))
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(cache / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(config, "HF_HUB_OFFLINE", False)
    for name in ("HF_DATASETS_CACHE", "DOWNLOADED_DATASETS_PATH", "EXTRACTED_DATASETS_PATH"):
        monkeypatch.setattr(config, name, cache / name.lower())
    monkeypatch.setenv("HF_ENDPOINT", server.endpoint)
    monkeypatch.setenv("no_proxy", "*")

    blocked_addresses, get_address_info = [], socket.getaddrinfo

    def resolve_server_only(host, port, *arguments, **options):
        if (host, port) != server.server_address:
            blocked_addresses.append((host, port))
            raise OSError(f"{host}:{port} is not the mock Hub")
        return get_address_info(host, port, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_server_only)
    close_session()
    HfFileSystem.clear_instance_cache()
    Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()
    close_session()
    HfFileSystem.clear_instance_cache()
    assert not blocked_addresses
