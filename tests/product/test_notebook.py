"""Runs the code cells of the example notebook, with a toy model."""

import json
from contextlib import chdir
from pathlib import Path

import pytest

NOTEBOOK = json.loads((Path(__file__).parents[2] / "examples" / "quickstart.ipynb").read_text("utf-8"))
CODE_CELLS = [cell for cell in NOTEBOOK["cells"] if cell["cell_type"] == "code"]


def test_notebook_has_no_stored_outputs():
    assert not any(cell["outputs"] or cell["execution_count"] for cell in CODE_CELLS)


@pytest.mark.slow
def test_notebook_runs(toy_model, tmp_path):
    namespace = {}
    with chdir(tmp_path):
        for cell in CODE_CELLS:
            exec("".join(cell["source"]), namespace)
            if "parameters" in cell["metadata"].get("tags", ()):
                namespace |= {"MODEL": str(toy_model("bert", "sentence_vector")), "EFFORT": 0.005}
    assert namespace["adapted"].new_tokens > 0
    assert namespace["evaluation"].to_pandas()["top1"].between(0, 1).tolist() == [True] * 3
    assert len(namespace["links"]) == 3
    assert "C002" in namespace["links"].iloc[0].tolist()
    assert len(namespace["predictions"]) == len(namespace["splits"]["test"])
