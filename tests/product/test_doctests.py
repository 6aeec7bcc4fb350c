"""The worked examples in the source's docstrings.

Modules are imported by their installed names, which `--doctest-modules` cannot tell for `finetune/`.
"""

import doctest
import importlib
import os
from pathlib import Path

import pytest

import vocabkit

PACKAGE = Path(vocabkit.__file__).parent
FILES = [
    Path(directory, name) for directory, _, names in os.walk(PACKAGE, followlinks=True) for name in names
]
MODULES = sorted(
    ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for file in FILES
    if file.suffix == ".py" and ">>> " in file.read_text(encoding="utf-8")
)


@pytest.mark.parametrize("module", MODULES)
def test_examples(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    results = doctest.testmod(importlib.import_module(module), optionflags=flags)
    assert results.attempted and not results.failed
