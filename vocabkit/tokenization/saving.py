"""Write a vocabulary as the files that `transformers` loads."""

import json
from pathlib import Path

from vocabkit.io.outputs import translate_write_errors
from vocabkit.io.text import StrPath
from vocabkit.tokenization.config import ROLES, get_max_length, to_generic_config
from vocabkit.tokenization.pipelines import Json, is_bert_pipeline
from vocabkit.tokenization.vocabulary import Vocabulary, build_tokenizer

# BertTokenizer and RobertaTokenizer would silently rebuild a plain tokenizer. Each requires a boolean for one
# of its options, so this string makes it fail. The generic class ignores the option.
_GUARD = "this is a {} tokenizer: load it with AutoTokenizer, not {}Tokenizer"


def save_vocabulary(vocabulary: Vocabulary, directory: StrPath) -> None:
    """Write `tokenizer.json` and `tokenizer_config.json`, and for WordPiece without phrases `vocab.txt`.

    No other tokenizer gets `vocab.txt`, because programs that read it match greedily, word by word.

    Args:
        vocabulary: The vocabulary to write.
        directory: An existing directory. The caller makes the output atomic.

    Raises:
        VocabkitError: A BERT vocabulary lacks a special token, or a write failed.
    """
    if is_bert_pipeline(vocabulary.pipeline):
        for role in ROLES:
            vocabulary.get_special_id(role)
    contents = {
        "tokenizer.json": build_tokenizer(vocabulary, vocabulary.resolved_pipeline).to_str(pretty=True),
        "tokenizer_config.json": json.dumps(_create_config(vocabulary), indent=2),
    }
    if vocabulary.segmenter == "wordpiece" and not vocabulary.phrases:
        contents["vocab.txt"] = "\n".join(vocabulary.tokens)
    for name, text in contents.items():
        path = Path(directory, name)
        with translate_write_errors(path):
            path.write_text(text + "\n", encoding="utf-8", newline="\n")


def _create_config(vocabulary: Vocabulary) -> Json:
    """Return the loaded config, changed only where its class would otherwise tokenize differently."""
    config = {"tokenizer_class": "BertTokenizer"} | vocabulary.config
    for role, token_id in vocabulary.special.items():
        if not config.get(f"{role}_token"):
            config[f"{role}_token"] = vocabulary.tokens[token_id]
    if "model_max_length" not in config or get_max_length(config) != vocabulary.max_length:
        config["model_max_length"] = vocabulary.max_length

    family = vocabulary.family
    if not family.marks_spaces:
        config["do_lower_case"] = not vocabulary.cased
        config["strip_accents"] = vocabulary.strip_accents
        config["tokenize_chinese_chars"] = vocabulary.split_chinese
    if not family.is_converted and not vocabulary.phrases:
        return config

    kind = "unigram" if family.is_converted else "phrase"
    if not family.marks_spaces:
        config["tokenize_chinese_chars"] = _GUARD.format(kind, "Bert")
    elif config["tokenizer_class"].startswith("Roberta"):
        config["trim_offsets"] = _GUARD.format(kind, "Roberta")
    return to_generic_config(config)
