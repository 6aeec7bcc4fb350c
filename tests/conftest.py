import os
import shutil
import sys
from importlib import import_module
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings
from mlflow_store import MlflowStore

from vocabkit.cli.main import cli
from vocabkit.models.config import FAMILIES

ROOT = Path(__file__).parent.parent

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The files that run whole programs go first, so that no worker is left alone with one at the end."""
    items.sort(key=lambda item: item.path.parent.name not in ("pretrain", "product"))


def skip_outside_ci(reason):
    """Skip for what a contributor may not have; CI has it all."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def shared_data():
    """The directory of real data, which is not part of the project."""
    directory = Path(os.environ.get("VOCABKIT_DATA", ROOT.parent / "shared" / "data"))
    if not directory.is_dir():
        skip_outside_ci(f"no real data at {directory}; set VOCABKIT_DATA")
    return directory


@pytest.fixture
def mlflow_store(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")  # before the first import
    directory = tmp_path_factory.getbasetemp() / "mlflow"
    directory.mkdir(exist_ok=True)
    monkeypatch.chdir(directory)  # the default artifact root is in the working directory
    store = MlflowStore(f"sqlite:///{directory / 'mlflow.db'}")
    for name, value in store.environment.items():
        monkeypatch.setenv(name, value)
    return store


@pytest.fixture(scope="session")
def onnxruntime():
    """The module, which is required wherever it has a build."""
    if sys.version_info >= (3, 15):
        return pytest.importorskip("onnxruntime", reason="onnxruntime has no build for Python 3.15")
    return import_module("onnxruntime")


@pytest.fixture(scope="session")
def tiny_bert():
    return "google/bert_uncased_L-2_H-128_A-2"


@pytest.fixture(scope="session")
def toy_model(tmp_path_factory):
    """`toy_model(family, head, dtype=..., **config)` gives a shared directory: copy it before you change it.

    The heads are the keys of `toy_models.CLASSES`.
    """
    from toy_models import write_toy_model

    directories = {}

    def make(family="bert", head="masked_lm", **options):
        key = repr((family, head, options))
        if key not in directories:
            directories[key] = write_toy_model(
                tmp_path_factory.mktemp(f"{family}-{head}"), family, head, **options
            )
        return directories[key]

    return make


@pytest.fixture(scope="session", params=FAMILIES)
def family(request):
    """Each supported `model_type` in turn."""
    return request.param


@pytest.fixture(scope="session")
def toy_sentences():
    """The text that the toy models' tokenizers were made from."""
    from toy_models import sentences

    return sentences()


@pytest.fixture(scope="session")
def run_cli():
    """Run a command in this process and check its exit code. Gives `.stdout` and `.stderr`."""

    def run(*arguments, code=0, stdin=None):
        result = CliRunner().invoke(cli, list(map(str, arguments)), input=stdin, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return run


@pytest.fixture
def open_page():
    """Open an HTML file in Chromium. The test fails if the page errs, or asks for anything beyond itself."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        skip_outside_ci("no Chromium on the PATH")
    from playwright.sync_api import sync_playwright

    errors = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()

        def block_request(route):
            errors.append(route.request.url)
            route.abort()

        def visit(path):
            page.route(lambda url: url != path.as_uri(), block_request)
            page.goto(path.as_uri())
            return page

        page.on("pageerror", lambda error: errors.append(error))
        page.on("dialog", lambda dialog: (errors.append(dialog.message), dialog.dismiss()))
        yield visit
    assert not errors
