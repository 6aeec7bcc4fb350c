import pytest

from vocabkit.morphology.lexicon import load_lexicon


@pytest.fixture(scope="session")
def lexicon():
    return load_lexicon()


@pytest.fixture
def write_affixes(tmp_path):
    """Return a function that writes an affix list and returns its path."""

    def write_file(text, encoding="utf-8"):
        path = tmp_path / "affixes.txt"
        path.write_bytes(text.encode(encoding))
        return str(path)

    return write_file
