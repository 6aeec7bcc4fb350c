"""Special tokens, word-boundary markers and other properties of single tokens."""

import re
from dataclasses import dataclass

UNK = "[UNK]"
SPECIAL_TOKENS = ("[PAD]", UNK, "[CLS]", "[SEP]", "[MASK]")
CONTINUATION = "##"
WORD_START = "\u2581"
MAX_WORD_LENGTH = 100
"""WordPiece encodes any longer word as `[UNK]`."""

_UNUSED_SLOT = re.compile(r"\[unused_?\d+\]|<unused_?\d+>", re.IGNORECASE)


@dataclass(frozen=True)
class AddedToken:
    """A token that is matched before pre-tokenization, with the flags of `tokenizers.AddedToken`."""

    content: str
    single_word: bool = False
    lstrip: bool = False
    rstrip: bool = False
    normalized: bool = True
    special: bool = False


def create_special_token(content: str) -> AddedToken:
    """Return an added token with the flags that `transformers` gives a special token."""
    return AddedToken(content, normalized=False, special=True)


def is_continuation(piece: str) -> bool:
    """Return whether `piece` continues a word, as `##itis` does."""
    return piece.startswith(CONTINUATION) and piece != CONTINUATION


def is_reserved(token: str) -> bool:
    """Return whether `token` is one of BERT's special tokens or an unused slot, and so represents no text."""
    return token in SPECIAL_TOKENS or is_unused_slot(token)


def is_unused_slot(token: str) -> bool:
    """Return whether `token` is a placeholder such as `[unused0]`, `[UNUSED_0]` or `<unused0>`."""
    return _UNUSED_SLOT.fullmatch(token) is not None


def get_surface_form(piece: str) -> str:
    """Return the text that `piece` represents: `itis` for `##itis`."""
    return piece[len(CONTINUATION) :] if is_continuation(piece) else piece


def to_spaced_text(piece: str) -> str:
    """Return the text of `piece`, after a space if it starts a word."""
    return get_surface_form(piece) if is_continuation(piece) or piece == " " else " " + piece


def from_spaced_text(text: str) -> str:
    """Invert `to_spaced_text`. A lone space is the piece `" "`, which starts an empty word."""
    if text.startswith(" "):
        return text[1:] or " "
    return CONTINUATION + text
