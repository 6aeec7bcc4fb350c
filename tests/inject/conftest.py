import random
import string

import pytest

from vocabkit.tokenization.saving import save_vocabulary
from vocabkit.tokenization.tokens import SPECIAL_TOKENS
from vocabkit.tokenization.vocabulary import Vocabulary


@pytest.fixture
def write_affixes(tmp_path):
    """Return a function that writes an affix list and returns its path."""

    def write_file(text, name="affixes.txt"):
        path = tmp_path / name
        path.write_bytes(text.encode())
        return str(path)

    return write_file


@pytest.fixture
def save_base(tmp_path):
    """Return a function that saves a vocabulary of letters, the given words and unused slots."""

    def write_vocabulary(*words, slots=0, cased=False):
        letters = string.ascii_letters if cased else string.ascii_lowercase
        tokens = [*SPECIAL_TOKENS, *(f"[unused{n}]" for n in range(slots)), *".,", *letters]
        tokens += [f"##{letter}" for letter in letters]
        directory = tmp_path / "base"
        directory.mkdir()
        save_vocabulary(Vocabulary((*tokens, *words), cased=cased), directory)
        return directory

    return write_vocabulary


@pytest.fixture
def notes_corpus(tmp_path):
    """Eight notes. `zorbadine` and its compounds are in all of them, and a patient's name in only one."""
    from vocabkit.corpus import SplitSettings, split

    directory = tmp_path / "notes"
    directory.mkdir()
    for index in range(8):
        filler = "".join(random.Random(index).choices(string.ascii_lowercase, k=4))
        text = (
            f"Nephropathy {filler}. The zorbadine {filler} helps nephropathy, as any antizorbadine {filler}."
        )
        text += f" Some zorbadines {filler}."
        if index == 0:
            text += " Kowalczyk is well, like all Kowalczyks, despite kowalczykitis." * 200
        (directory / f"{index}.txt").write_text(text + "\n")
    split([directory], tmp_path / "corpus", SplitSettings(splitter="fast"), workers=1)
    return tmp_path / "corpus"
