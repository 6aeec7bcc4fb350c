"""The characters that a medical vocabulary must cover, and which tokens BERT's pipeline can produce."""

import string
from collections.abc import Iterable

from vocabkit.tokenization.pipelines import Normalizer
from vocabkit.tokenization.tokens import CONTINUATION, MAX_WORD_LENGTH, get_surface_form, is_continuation

_ASCII = string.ascii_letters + string.digits + string.punctuation
_GREEK = "αβγδεζηθικλμνξοπρςστυφχψωϕϵΑΒΓΔΕΖΗΘΙΚΛΜΝΞΟΠΡΣΤΥΦΧΨΩ"
_CLINICAL = "µ°º℃℉±×÷−≤≥⩽⩾≠≈∼∞√∆→←↑↓↔®™©€£¹²³⁺⁻₁₂₃₄½¼¾‰′″‐‑–—‘’“”•·…§†‡♀♂Åß"
REQUIRED_CHARACTERS = _ASCII + _GREEK + _CLINICAL
OPTIONAL_CHARACTERS = (
    "⁰⁴⁵⁶⁷⁸⁹₀₅₆₇₈₉⅓⅔ⅠⅡⅢⅣⅤ℞℥ℓ≦≧≡≅≪≫∑∂∗∙⋅⇒✓□■○●▲¥¢¶«»\u2126ϑϖϱϰàáâãäåæçèéêëìíîïñòóôõöøœùúûüýÿÀÁÂÄÆÇÈÉÊÍÑÓÖØÚÜ"
)

# The reasons why a token is unreachable. `--json` and manifests contain these strings.
EMPTY = "empty or invisible"
SPLIT_BY_PRE_TOKENIZER = "cut apart before matching"
CHANGED_BY_NORMALIZER = "changed by the normaliser"
TOO_LONG = f"longer than {MAX_WORD_LENGTH} characters"


class ReachabilityChecker:
    """Determines which WordPiece tokens can occur after BERT's normalizer and pre-tokenizer."""

    def __init__(self, normalizer: Normalizer) -> None:
        self.split_words = normalizer.create_word_splitter()

    def get_unreachable_reason(self, token: str) -> str | None:
        """Return why no word can contain `token`, or None if one can."""
        text = get_surface_form(token)
        if text.isascii() and text.isalnum() and text == text.lower() and len(text) < MAX_WORD_LENGTH:
            return None
        if not self.split_words(text):
            return EMPTY
        shortest_word = "a" + text if is_continuation(token) else text
        words = self.split_words(shortest_word)
        if len(words) > 1:
            return SPLIT_BY_PRE_TOKENIZER
        if words != [shortest_word]:
            return CHANGED_BY_NORMALIZER
        return TOO_LONG if len(shortest_word) > MAX_WORD_LENGTH else None

    def create_alphabet(self, characters: Iterable[str]) -> list[str]:
        """Return the tokens that cover `characters`: `x` and `##x` for a letter, only `?` for punctuation."""
        normalized = dict.fromkeys("".join(self.split_words(" ".join(characters))))
        tokens = (token for character in normalized for token in (character, CONTINUATION + character))
        return [token for token in tokens if not self.get_unreachable_reason(token)]
