"""Training data from the built-in lexicon: words with their meanings, opposites, and synthetic text."""

import random
import re
from collections.abc import Iterable, Iterator, Sequence, Set
from functools import lru_cache
from typing import NamedTuple

from vocabkit.adaptation.data.corpus import Window
from vocabkit.morphology.generation import generate_medical_words
from vocabkit.morphology.glossing import Explanation, Glosser
from vocabkit.morphology.word_formation import (
    load_literature_words,
    load_plain_words,
    load_real_words,
    load_research_words,
    read_adaptation_lines,
)
from vocabkit.tokenization.tokens import get_surface_form, is_continuation
from vocabkit.tokenization.vocabulary import Vocabulary
from vocabkit.vocab.injection.morphemes import get_whole_words

_GENERATED_WORD_COUNT = 60_000
_DRUG_RATIO = 0.4  # it takes many names to cover every way in which a tokenizer can enter a stem

_GLOSS_WEIGHT = 0.5
_PLAIN_WORD_GLOSS_WEIGHT = 0.62
# Papers use the word, and retrieval over them needs it to stay distinct from its gloss.
_LITERATURE_WORD_GLOSS_WEIGHT = 0.45
# Outside its stem a drug name is invented, so the teacher's vector for it is mostly noise.
_DRUG_GLOSS_WEIGHT = 0.6
_WORD = re.compile(r"[^\W\d_]+")

Pair = tuple[str, str]

_NO_CONTEXT_RATE = 0.4
_MEAN_SUBSTITUTION_RATE = 0.3
_HEADS_PER_CONTINUATION = 6


@lru_cache(maxsize=2)
def generate_training_words(effort: float = 0.0) -> list[Explanation]:
    """Generate medical words with known meanings. A low `effort` gives fewer, with the commoner morphemes."""
    fraction = min(max(4 * effort, 0.05), 1)
    return generate_medical_words(round(_GENERATED_WORD_COUNT * fraction), drug_ratio=_DRUG_RATIO)


def filter_words_by_tokens(vocabulary: Vocabulary, token_ids: Iterable[int], words: Set[str]) -> list[str]:
    """Return, sorted, those of `words` whose encoding contains one of `token_ids`."""
    sorted_words, id_set = sorted(words), set(token_ids)
    encodings = zip(sorted_words, vocabulary.encode(sorted_words), strict=True)
    return [word for word, ids in encodings if not id_set.isdisjoint(ids)]


class WordMeaning(NamedTuple):
    """A word, its glosses, and their weight in its target vector. The teacher's vector has the rest."""

    word: str
    glosses: Sequence[str]
    gloss_weight: float


class MeaningLookup:
    """Finds meanings in the built-in lists, in `generated_words`, and by morphological analysis."""

    def __init__(self, generated_words: Sequence[Explanation]) -> None:
        self._explanations: dict[str, Explanation | None] = {entry.word: entry for entry in generated_words}
        self._glosser = Glosser()

    def find_meaning(self, text: str) -> WordMeaning | None:
        """Return the meaning of the longest word in `text`, or None if it is unknown.

        >>> MeaningLookup([]).find_meaning("(Epistaxis),")[:2], MeaningLookup([]).find_meaning("table")
        (('Epistaxis', ['nosebleed']), None)
        """
        word = max(_WORD.findall(text), key=len, default="")
        lowercase = word.lower()
        forms = (lowercase, lowercase.removesuffix("s"))
        for form in forms:
            if glosses := load_plain_words().get(form):
                is_in_literature = not load_literature_words().isdisjoint(forms)
                weight = _LITERATURE_WORD_GLOSS_WEIGHT if is_in_literature else _PLAIN_WORD_GLOSS_WEIGHT
                return WordMeaning(word, glosses, weight)
        if not load_research_words().isdisjoint(forms):
            return WordMeaning(word, [word], 0.0)
        if lowercase not in self._explanations:
            self._explanations[lowercase] = self._glosser.explain(lowercase)
        explanation = self._explanations[lowercase]
        if explanation is None or not explanation.glosses:
            return None
        weight = _DRUG_GLOSS_WEIGHT if explanation.is_drug else _GLOSS_WEIGHT
        return WordMeaning(word, explanation.glosses, explanation.confidence * weight)


def load_opposites(kind: str) -> list[Pair]:
    """Return the built-in pairs of one `kind`: `word`, `prefix`, `morpheme` or `degree`."""
    rows = (line.split("\t") for line in read_adaptation_lines("opposites.tsv")[1:])
    return [(first, second) for row_kind, first, second in rows if row_kind == kind]


def find_real_opposites(synthetic_words: Sequence[Explanation]) -> list[Pair]:
    """Return the built-in word pairs, and the pairs with opposite morphemes that include a real word."""
    real_words = load_real_words()
    known_words = real_words.union(entry.word for entry in synthetic_words if not entry.is_drug)
    pairs = load_opposites("word")
    for morpheme, opposite in load_opposites("prefix") + load_opposites("morpheme"):
        for word in sorted(word for word in known_words if morpheme in word):
            candidates = []
            if word.startswith(morpheme):
                candidates.append(opposite + word.removeprefix(morpheme))
            if word.endswith(morpheme):
                candidates += [word.removesuffix(morpheme) + vowel + opposite for vowel in ("", "o")]
            for candidate in candidates:
                if candidate in known_words and (word in real_words or candidate in real_words):
                    pairs.append((word, candidate))
    return list(dict.fromkeys(pairs))


def group_synthetic_opposites(synthetic_words: Sequence[Explanation]) -> dict[Pair, list[Pair]]:
    """Return the word pairs with opposite prefixes, by their stems, such as `("hypernatr", "hyponatr")`."""
    known_words = {entry.word for entry in synthetic_words}
    opposite_prefixes = dict(load_opposites("prefix"))
    groups: dict[Pair, list[Pair]] = {}
    for entry in synthetic_words:
        if entry.is_drug or len(entry.parts) < 2:
            continue
        word, prefix_end, root_end = entry.word, entry.parts[0].end, entry.parts[1].end
        prefix = opposite_prefixes.get(word[:prefix_end])
        if prefix and prefix + word[prefix_end:] in known_words:
            stems = word[:root_end], prefix + word[prefix_end:root_end]
            groups.setdefault(stems, []).append((word, prefix + word[prefix_end:]))
    return groups


def frame_word(word: str, rng: random.Random, *, is_drug: bool = False) -> Window:
    """Return a window with `word` alone, or inside a random built-in sentence frame."""
    if rng.random() < _NO_CONTEXT_RATE:
        return Window("", word, "")
    frame = rng.choice(read_adaptation_lines("drug_frames.txt" if is_drug else "frames.txt"))
    before, _, after = frame.partition("_")
    return Window(before.strip(), word, after.strip())


def generate_token_windows(
    vocabulary: Vocabulary, token_ids: Sequence[int], windows_per_token: int, rng: random.Random
) -> list[Window]:
    """Return windows around medical words that contain each token, or else around words made from it."""
    words_by_id: dict[int, list[str]] = {token_id: [] for token_id in token_ids}

    def index_words(words: list[str]) -> None:
        for word, ids in zip(words, vocabulary.encode(words), strict=True):
            for token_id in words_by_id.keys() & ids:
                words_by_id[token_id].append(word)

    if token_ids:
        index_words([explanation.word for explanation in generate_training_words()])
    heads = get_whole_words(vocabulary)
    missing_pieces = [vocabulary.pieces[token_id] for token_id, words in words_by_id.items() if not words]
    index_words([word for piece in missing_pieces for word in _make_words_from_piece(piece, heads, rng)])
    return [
        frame_word(rng.choice(words), rng)
        for words in words_by_id.values()
        if words
        for _ in range(windows_per_token)
    ]


def generate_ordinary_windows(vocabulary: Vocabulary, count: int, rng: random.Random) -> Iterator[Window]:
    """Yield `count` everyday sentences with random word substitutions, which cover all of `vocabulary`."""
    substitutes, sentences = get_whole_words(vocabulary), read_adaptation_lines("ordinary.txt")
    for _ in range(count):
        rate = rng.uniform(0, 2 * _MEAN_SUBSTITUTION_RATE)
        words = [
            rng.choice(substitutes) if rng.random() < rate else word for word in rng.choice(sentences).split()
        ]
        start = rng.choice([0, rng.randrange(len(words))])
        yield Window("", " ".join(words[start:]), "")


def _make_words_from_piece(piece: str, heads: Sequence[str], rng: random.Random) -> list[str]:
    if not is_continuation(piece):
        return [piece]
    return [head + get_surface_form(piece) for head in rng.choices(heads, k=_HEADS_PER_CONTINUATION)]
