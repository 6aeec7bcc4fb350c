"""Small random models of every family and head, each with its family's stock tokenizer. Needs no network."""

import json
import re
import string
from collections import Counter
from functools import cache
from math import log
from pathlib import Path

import torch
import transformers
from safetensors.torch import save_file
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from vocabkit.models.config import FAMILIES
from vocabkit.models.loading import suppress_transformers_logs

SAMPLE = Path(__file__).parent.parent / "resources" / "sample"
WIDTH = 32
CLASSES = {
    "masked_lm": "ForMaskedLM",
    "pretraining": "ForPreTraining",
    "encoder": "Model",
    "sentence_vector": "Model",
    "sequence_logits": "ForSequenceClassification",
    "reranker": "ForSequenceClassification",
    "token_logits": "ForTokenClassification",
    "spans": "ForQuestionAnswering",
}
LABELS = {
    "sequence_logits": ["negative", "neutral", "positive"],
    "reranker": ["LABEL_0"],
    "token_logits": ["O", "B-Disease", "I-Disease"],
}
CHARACTERS = string.ascii_letters + string.digits + string.punctuation
ENDINGS = ["ed", "er", "es", "ia", "ic", "in", "ing", "is", "it", "ly", "on", "os", "al", "ar", "ro", "th"]


@cache
def sentences():
    """The sentences of the built-in sample's articles."""
    texts = (path.read_text(encoding="utf-8") for path in sorted(SAMPLE.glob("articles/*.xml")))
    paragraphs = (
        re.sub("<[^>]+>", "", paragraph) for text in texts for paragraph in re.findall("<p>(.*?)</p>", text)
    )
    return [sentence for paragraph in paragraphs for sentence in re.split(r"(?<=\.) (?=[A-Z])", paragraph)]


@cache
def common_words():
    """Short words only, so that medical ones fall into pieces, as they do in a general vocabulary."""
    counts = Counter(re.findall(r"\b[a-z]{2,7}\b", " ".join(sentences()).lower()))
    return [word for word, _ in counts.most_common(200)]


def build_wordpiece_arguments(first, last=()):
    letters = [letter for letter in CHARACTERS if not letter.isupper()]
    rest = [f"##{piece}" for piece in (*letters, *ENDINGS) if piece.isalnum()]
    tokens = dict.fromkeys([*first, *letters, *rest, *common_words(), *last])
    return {"vocab": {token: index for index, token in enumerate(tokens)}}


def build_bpe_arguments(first, last=()):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=600, special_tokens=list(first), initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator([f" {word}" for word in common_words()], trainer)
    model = json.loads(tokenizer.to_str())["model"]
    vocab = model["vocab"] | {token: len(model["vocab"]) + index for index, token in enumerate(last)}
    return {"vocab": vocab, "merges": [tuple(pair) for pair in model["merges"]]}


def build_unigram_arguments(first, last):
    pieces = dict.fromkeys(["▁", *(f"▁{word}" for word in common_words()), *ENDINGS, *CHARACTERS])
    scored = [(piece, -4 - log(rank + 1)) for rank, piece in enumerate(pieces)]
    return {"vocab": [*((token, 0.0) for token in first), *scored, *((token, 0.0) for token in last)]}


def build_modernbert_tokenizer():
    """Like the real one, it has no class of its own, and added tokens at the end of its ids."""
    from tokenizers import AddedToken, decoders, normalizers, processors

    tokenizer = Tokenizer(models.BPE(**build_bpe_arguments(())))
    tokenizer.normalizer, tokenizer.decoder = normalizers.NFC(), decoders.ByteLevel()
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.add_tokens(["   "])
    roles = {f"{role}_token": f"[{role.upper()}]" for role in ("unk", "cls", "sep", "pad", "mask")}
    tokenizer.add_special_tokens([AddedToken(token, lstrip=token == "[MASK]") for token in roles.values()])
    tokenizer.add_tokens(["[unused0]", "[unused1]"])
    tokenizer.post_processor = processors.TemplateProcessing(
        single="[CLS] $A [SEP]",
        pair="[CLS] $A [SEP] $B [SEP]",
        special_tokens=[(token, tokenizer.token_to_id(token)) for token in ("[CLS]", "[SEP]")],
    )
    names = ["input_ids", "attention_mask"]
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, model_input_names=names, **roles)


@cache
def stock_tokenizer(family):
    angled, square = ("<s>", "<pad>", "</s>", "<unk>"), ("[PAD]", "[CLS]", "[SEP]", "[UNK]")
    bert = ("[PAD]", "[unused0]", "[unused1]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")
    tokenizer = {
        "bert": lambda: transformers.BertTokenizer(**build_wordpiece_arguments(bert)),
        "electra": lambda: transformers.BertTokenizer(**build_wordpiece_arguments(bert)),
        "distilbert": lambda: transformers.DistilBertTokenizer(**build_wordpiece_arguments(bert)),
        "mpnet": lambda: transformers.MPNetTokenizer(
            **build_wordpiece_arguments((*angled, *bert), ["<mask>"])
        ),
        "roberta": lambda: transformers.RobertaTokenizer(**build_bpe_arguments(angled, ["<mask>"])),
        "xlm-roberta": lambda: transformers.XLMRobertaTokenizer(
            **build_unigram_arguments(angled, ["<mask>"])
        ),
        "modernbert": build_modernbert_tokenizer,
        "deberta": lambda: transformers.DebertaTokenizer(**build_bpe_arguments(square, ["[MASK]"])),
        "deberta-v2": lambda: transformers.DebertaV2Tokenizer(**build_unigram_arguments(square, ["[MASK]"])),
    }[family]()
    tokenizer.model_max_length = 128
    return tokenizer


def build_config_values(family, head, tokenizer):
    values = {
        "vocab_size": len(tokenizer),
        "pad_token_id": tokenizer.pad_token_id,
        "max_position_embeddings": 130 if FAMILIES[family].offsets_positions else 128,
        "hidden_size": WIDTH,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "hidden_dim" if family == "distilbert" else "intermediate_size": 2 * WIDTH,
        "initializer_range": 0.2,  # so that outputs depend on the text
    }
    first, last = tokenizer.cls_token_id, tokenizer.sep_token_id
    relative = {"relative_attention": True, "pos_att_type": ["c2p", "p2c"], "position_biased_input": False}
    values |= {
        "roberta": {"type_vocab_size": 1},
        "xlm-roberta": {"type_vocab_size": 1},
        "electra": {"embedding_size": WIDTH // 2},
        "modernbert": {
            "bos_token_id": first,
            "cls_token_id": first,
            "eos_token_id": last,
            "sep_token_id": last,
        },
        "deberta": relative,
        "deberta-v2": relative,
    }.get(family, {})
    if labels := LABELS.get(head):
        values |= {
            "id2label": dict(enumerate(labels)),
            "label2id": {label: n for n, label in enumerate(labels)},
        }
    return values


def write_sentence_files(directory):
    """Mean pooling, a dense layer and normalisation, in the layout of the models on the Hub."""
    paths = {"Transformer": "", "Pooling": "1_Pooling", "Dense": "2_Dense", "Normalize": "3_Normalize"}
    files = {
        "modules.json": [
            {"idx": index, "name": str(index), "path": path, "type": f"sentence_transformers.models.{kind}"}
            for index, (kind, path) in enumerate(paths.items())
        ],
        "sentence_bert_config.json": {"max_seq_length": 96, "do_lower_case": False},
        "config_sentence_transformers.json": {
            "prompts": {"query": "query: "},
            "similarity_fn_name": "cosine",
        },
        "1_Pooling/config.json": {"word_embedding_dimension": WIDTH, "pooling_mode_mean_tokens": True},
        "2_Dense/config.json": {
            "in_features": WIDTH,
            "out_features": 24,
            "bias": True,
            "activation_function": "torch.nn.modules.activation.Tanh",
        },
    }
    for name, content in files.items():
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_text(json.dumps(content))
    weights = {"linear.weight": torch.randn(24, WIDTH) * 0.2, "linear.bias": torch.zeros(24)}
    save_file(weights, directory / "2_Dense" / "model.safetensors")


def write_toy_model(directory, family, head, dtype=torch.float32, **config):
    tokenizer = stock_tokenizer(family)
    if head == "pretraining" and not FAMILIES[family].next_sentence:
        head = "masked_lm"
    with torch.random.fork_rng(devices=[]), suppress_transformers_logs():
        torch.default_generator.manual_seed(0)
        config = transformers.AutoConfig.for_model(
            family, **build_config_values(family, head, tokenizer) | config
        )
        model = getattr(transformers, FAMILIES[family].prefix + CLASSES[head])(config)
        with torch.no_grad():
            for weight in model.parameters():
                if weight.ndim == 1:  # as after training, no bias is zero and no layer norm the identity
                    weight += torch.randn_like(weight) * 0.05
        model.to(dtype).save_pretrained(directory)
        tokenizer.save_pretrained(directory)
        if head == "sentence_vector":
            write_sentence_files(directory)
    return directory


def write_stock_model(directory, kind, base):
    """A model that sentence-transformers itself saved, of a `kind` that is no plain pooled encoder."""
    from sentence_transformers import SentenceTransformer, SparseEncoder
    from sentence_transformers.sentence_transformer import modules
    from sentence_transformers.sentence_transformer.modules.tokenizer import TransformersTokenizerWrapper
    from sentence_transformers.sparse_encoder.modules import SpladePooling

    tokenizer = transformers.AutoTokenizer.from_pretrained(base)
    table = torch.randn(len(tokenizer), WIDTH, generator=torch.Generator().manual_seed(0))
    static = modules.StaticEmbedding(tokenizer, table)
    with suppress_transformers_logs():
        encoder = modules.Transformer(str(base), max_seq_length=20)
        if kind == "splade":
            encoder = modules.Transformer(str(base), transformer_task="fill-mask", max_seq_length=20)
        pooled = [encoder, modules.Pooling(WIDTH)]
        chain = {
            "splade": lambda: [encoder, SpladePooling("max")],
            "static": lambda: [static],
            "router": lambda: [modules.Router.for_query_document([static], pooled)],
            "second_table": lambda: [
                *pooled,
                modules.WordEmbeddings(TransformersTokenizerWrapper(tokenizer), table),
                modules.Pooling(WIDTH),
            ],
        }[kind]()
        model = (SparseEncoder if kind == "splade" else SentenceTransformer)(modules=chain, device="cpu")
        model.save(str(directory), create_model_card=False)
    return model
