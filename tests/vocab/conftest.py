import random

import pytest

from vocabkit.corpus import SplitSettings, split
from vocabkit.tokenization.tokens import SPECIAL_TOKENS
from vocabkit.vocab import BuildSettings, Vocabulary, build_vocab


@pytest.fixture(scope="session")
def create_vocabulary():
    return lambda *tokens, **options: Vocabulary((*SPECIAL_TOKENS, *tokens), **options)


@pytest.fixture(scope="session")
def invented_corpus(tmp_path_factory):
    """Forty documents of invented medical words, without a question mark or a Greek letter."""
    rng = random.Random(0)
    stems = ["gastr", "nephr", "cardi", "arthr", "neur", "hepat", "derm", "oste", "my", "angi", "cyst", "col"]
    endings = ["itis", "algia", "oma", "osis", "ectomy", "opathy", "ic", "al"]

    def generate_sentence():
        terms = [rng.choice(stems) + "o" + rng.choice(stems) + rng.choice(endings) for _ in range(3)]
        return "Patients with AIDS had {}, {} and {} (day {}).".format(*terms, rng.randrange(90))

    directory = tmp_path_factory.mktemp("invented")
    documents = ("\n".join(generate_sentence() for _ in range(12)) for _ in range(40))
    split(list(documents), directory / "corpus", SplitSettings(splitter="fast"))
    return directory / "corpus"


@pytest.fixture(scope="session")
def built_vocab(invented_corpus, tmp_path_factory):
    directory = tmp_path_factory.mktemp("built") / "vocab"
    build_vocab(invented_corpus, directory, BuildSettings(size=600))
    return directory
