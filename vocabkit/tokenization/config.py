"""Interpret `tokenizer_config.json` as the supported tokenizer classes of `transformers` do."""

from collections.abc import Collection, Mapping
from typing import Any

from vocabkit.tokenization.pipelines import Json
from vocabkit.tokenization.tokens import SPECIAL_TOKENS

ROLES = ("pad", "unk", "cls", "sep", "mask")
GENERIC_CLASS = "PreTrainedTokenizerFast"
GENERIC_CLASSES = (GENERIC_CLASS, "TokenizersBackend")
"""These load `tokenizer.json` unchanged. The other classes keep only its tokens and rebuild the pipeline."""
CLASS_BY_MODEL_TYPE = {
    "bert": "BertTokenizer",
    "distilbert": "BertTokenizer",
    "electra": "BertTokenizer",
    "mpnet": "MPNetTokenizer",
    "roberta": "RobertaTokenizer",
    "xlm-roberta": "XLMRobertaTokenizer",
    "modernbert": GENERIC_CLASS,
    "deberta": "DebertaTokenizer",
    "deberta-v2": "DebertaV2Tokenizer",
}
SUPPORTED_MODELS = "BERT, DistilBERT, MPNet, RoBERTa, XLM-R, ModernBERT, ELECTRA and DeBERTa"
DEFAULT_MAX_LENGTH = 512

_ROBERTA_SPECIAL_TOKENS = ("<pad>", "<unk>", "<s>", "</s>", "<mask>")
_CLASSES_WITHOUT_TOKEN_TYPES = ("DistilBert", "MPNet", "Roberta", "XLMRoberta")
_CLASSES_WITH_BOS_AND_EOS = ("MPNet", "Roberta", "XLMRoberta", "Deberta")


def is_supported_class(name: str) -> bool:
    """Return whether `name` is a generic tokenizer class or that of a supported model."""
    return name in GENERIC_CLASSES or name.removesuffix("Fast") in CLASS_BY_MODEL_TYPE.values()


def get_token_content(token: Any) -> str:
    """Return the text of a token in a config, which is a string or an object with flags."""
    return str(token.get("content") if isinstance(token, dict) else token)


def get_special_tokens(config: Mapping[str, Any], tokens: Collection[str]) -> dict[str, str]:
    """Return the token of each of `ROLES`: the one that `config` declares, or else the conventional one."""
    is_mpnet = str(config.get("tokenizer_class")).startswith("MPNet")  # it has both [PAD] and <pad>
    special_tokens = {}
    for role, bert_token, roberta_token in zip(ROLES, SPECIAL_TOKENS, _ROBERTA_SPECIAL_TOKENS, strict=True):
        prefers_roberta = bert_token not in tokens or (is_mpnet and role != "unk")
        default = roberta_token if prefers_roberta and roberta_token in tokens else bert_token
        special_tokens[role] = get_token_content(config.get(f"{role}_token") or default)
    return special_tokens


def get_max_length(config: Mapping[str, Any]) -> int:
    """Return `model_max_length`. `transformers` writes 1e30 if it is unknown."""
    length = config.get("model_max_length")
    return int(length) if length and length < 1e9 else DEFAULT_MAX_LENGTH


def to_generic_config(config: Mapping[str, Any]) -> Json:
    """Return `config` for `GENERIC_CLASS`, with the defaults of its former class made explicit."""
    name = config["tokenizer_class"]
    if name in GENERIC_CLASSES:
        return dict(config)
    token_types = [] if name.startswith(_CLASSES_WITHOUT_TOKEN_TYPES) else ["token_type_ids"]
    defaults: Json = {"model_input_names": ["input_ids", *token_types, "attention_mask"]}
    if name.startswith(_CLASSES_WITH_BOS_AND_EOS):
        defaults |= {"bos_token": config.get("cls_token"), "eos_token": config.get("sep_token")}
    return {**defaults, **config, "tokenizer_class": GENERIC_CLASS}
