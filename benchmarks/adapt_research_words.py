"""Derive `resources/adaptation/research_words.txt` from a corpus of articles.

A word that many papers use is one that a pretrained model has met often, whatever its morphemes say.
"""

import argparse
import re
import textwrap
from collections import Counter

from vocabkit.corpus import open_corpus
from vocabkit.morphology.glossing import Glosser
from vocabkit.morphology.word_formation import is_common_english

MIN_DOCUMENT_FRACTION = 0.015


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="+", help="a word must be common in one of them")
    glosser, words = Glosser(), set()
    for path in parser.parse_args().corpora:
        with open_corpus(path) as corpus:
            documents = [
                set(re.findall(r"\b[a-z]{6,}\b", " ".join(text))) for text in corpus.documents("all")
            ]
        counts = Counter(word for document in documents for word in document)
        words |= {word for word, count in counts.items() if count >= MIN_DOCUMENT_FRACTION * len(documents)}
    drugs = {word for word in words if (explanation := glosser.explain(word)) and explanation.is_drug}
    selected = sorted(word for word in words - drugs if not is_common_english(word))
    print(
        "# Words that 1.5% of a set of open-access articles use. Made by benchmarks/adapt_research_words.py."
    )
    print(textwrap.fill(" ".join(selected), 120))


if __name__ == "__main__":
    main()
