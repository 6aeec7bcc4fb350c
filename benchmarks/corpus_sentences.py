"""Boundary F1 of the splitters on GENIA's dev split, detokenised and run together as one paragraph.

python benchmarks/corpus_sentences.py [--errors]
"""

import gzip
import html
import re
import sys
from itertools import accumulate
from pathlib import Path

from vocabkit.corpus.sentences.splitters import load_splitter

_BRACKETS = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "-LCB-": "{", "-RCB-": "}"}


def load_genia_sentences(data: Path) -> list[str]:
    with gzip.open(data / "sentences" / "genia_dev.conll.gz", "rt", encoding="utf-8") as file:
        blocks = file.read().strip().split("\n\n")
    return [detokenize([line.split("\t")[1] for line in block.split("\n")]) for block in blocks]


def detokenize(tokens: list[str]) -> str:
    text = re.sub("|".join(_BRACKETS), lambda match: _BRACKETS[match[0]], html.unescape(" ".join(tokens)))
    text = text.replace("`` ", '"').replace(" ''", '"')
    return re.sub(r"(?<=[(\[{]) | (?=[.,;:?!%)\]}]|'s\b)", "", text)


def get_boundaries(sentences: list[str]) -> set[int]:
    """Return the offsets of the boundaries, not counting spaces. The end of the text is not one."""
    return set(accumulate(len(sentence.replace(" ", "")) for sentence in sentences[:-1]))


def score_boundaries(gold: list[str], predicted: list[str]) -> tuple[float, float, float]:
    expected, actual = get_boundaries(gold), get_boundaries(predicted)
    correct_count = len(expected & actual)
    return (
        correct_count / len(actual),
        correct_count / len(expected),
        2 * correct_count / (len(expected) + len(actual)),
    )


def main() -> None:
    from common import DATA

    gold = load_genia_sentences(DATA)
    text = " ".join(gold)
    for name in ("fast", "scispacy"):
        predicted = load_splitter(name)(text)
        print(
            "{}: precision {:.4f}, recall {:.4f}, F1 {:.4f}".format(name, *score_boundaries(gold, predicted))
        )
        if "--errors" in sys.argv:
            unspaced = text.replace(" ", "")
            for offset in sorted(get_boundaries(gold) ^ get_boundaries(predicted)):
                print(f"  {unspaced[offset - 40 : offset]} | {unspaced[offset : offset + 40]}")


if __name__ == "__main__":
    main()
