"""Model resolution against an in-process mock of the Hub."""

import hashlib
import sys

import httpx2
import huggingface_hub
import pytest
from huggingface_hub import constants, hf_hub_download
from huggingface_hub.errors import OfflineModeIsEnabled
from huggingface_hub.utils._http import default_client_factory

from vocabkit import VocabkitError
from vocabkit.io import hub
from vocabkit.io.hub import HubError, get_cached_commit, resolve_model_path

OLD, NEW = "a" * 40, "b" * 40
FILES = ("config.json", "model.safetensors", "modules.json", "1_Pooling/config.json")


class MockHub:
    """Every file contains its name and its commit."""

    def __init__(self):
        self.commits, self.request_count = [OLD], 0

    def __call__(self, request):
        self.request_count += 1
        path = request.url.path.removeprefix("/api/models").removeprefix("/org/model")
        if path == request.url.path.removeprefix("/api/models"):
            return httpx2.Response(404, headers={"X-Error-Code": "RepoNotFound"})
        _, action, revision, *name = (path or "/revision/main").split("/")
        if (commit := self.commits[-1] if revision == "main" else revision) not in self.commits:
            return httpx2.Response(404, headers={"X-Error-Code": "RevisionNotFound"})
        if action == "revision":
            return httpx2.Response(200, json={"id": "org/model", "sha": commit})
        if action == "tree":
            return httpx2.Response(
                200, json=[{"type": "file", "path": f, "size": 1, "oid": f} for f in FILES]
            )
        body = f"{'/'.join(name)} {commit}".encode()
        headers = {"X-Repo-Commit": commit, "ETag": hashlib.sha1(body).hexdigest()}
        return httpx2.Response(200, content=body, headers=headers)


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(hub, "_resolved_commits", {})
    mock_hub = MockHub()

    def handle_request(request):
        if constants.HF_HUB_OFFLINE:
            raise OfflineModeIsEnabled("no network")
        return mock_hub(request)

    huggingface_hub.set_client_factory(lambda: httpx2.Client(transport=httpx2.MockTransport(handle_request)))
    yield mock_hub
    huggingface_hub.set_client_factory(default_client_factory)


def get_file_commits(directory):
    return {file.read_text().split()[1] for file in directory.rglob("*.*") if file.is_file()}


def test_cached_model_needs_no_network(server):
    assert get_cached_commit("org/model") is None
    directory = resolve_model_path("org/model", ["config.json", "absent.txt"])
    hub._resolved_commits.clear()
    request_count = server.request_count
    assert (
        resolve_model_path("org/model", ["config.*", "absent.txt"])
        == resolve_model_path(f"org/model@{OLD}", ["config.json"])
        == directory
    )
    assert get_cached_commit("org/model") == OLD and server.request_count == request_count


def test_commit_is_fixed_when_main_moves(server):
    directory = resolve_model_path("org/model", ["model.safetensors"])
    server.commits.append(NEW)
    hub._resolved_commits.clear()
    assert resolve_model_path("org/model", ["modules.json"]) == directory
    hf_hub_download("org/model", "config.json")  # another program moves the cache's `main`
    assert resolve_model_path("org/model", FILES) == directory and get_file_commits(directory) == {OLD}


def test_deleted_commit_is_replaced_entirely(server):
    hf_hub_download("org/model", "model.safetensors")
    server.commits = [NEW]
    assert get_file_commits(resolve_model_path("org/model", FILES)) == {NEW}


@pytest.mark.parametrize(
    "fetch",
    [lambda name: resolve_model_path("org/model", [name]), lambda name: hf_hub_download("org/model", name)],
)
def test_offline_error_names_missing_files(server, monkeypatch, fetch):
    for name in FILES[:2]:
        fetch(name)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert get_file_commits(resolve_model_path("org/model", [*FILES[:2], "LICENSE"])) == {OLD}
    with pytest.raises(HubError, match=r"modules\.json, 1_Pooling/config\.json"):
        resolve_model_path("org/model", FILES)
    with pytest.raises(HubError, match="org/other"):
        resolve_model_path("org/other", FILES)


def test_error_names_unknown_model_or_revision(server):
    with pytest.raises(HubError, match="org/other"):
        resolve_model_path("org/other", FILES)
    with pytest.raises(HubError, match="v9"):
        resolve_model_path("org/model@v9", FILES)


def test_mistyped_path_is_not_sent_to_hub(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    for name in ("./absent", "tests/absent", "absent/vocab.txt", "a/b/c"):
        with pytest.raises(VocabkitError, match=name):
            resolve_model_path(name, ["vocab.txt"])
