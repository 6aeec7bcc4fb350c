"""Store `WordVectors` as stock sentence-transformers modules, after the model's existing modules."""

import math
from pathlib import Path
from typing import Any

import msgspec
import torch
from sentence_transformers.sentence_transformer import modules
from sentence_transformers.sentence_transformer.modules.tokenizer import WhitespaceTokenizer
from torch import Tensor, nn
from transformers import BertConfig, BertModel, BertTokenizer

from vocabkit.adaptation.search.terms import UNCOUNTED, Terms
from vocabkit.adaptation.search.word_vectors import SATURATION, WordVectors
from vocabkit.io.outputs import translate_write_errors, write_json
from vocabkit.models.config import get_max_positions
from vocabkit.models.encoder import load_encoder
from vocabkit.models.loading import copy_config_permissions, suppress_transformers_logs
from vocabkit.models.sentence_files import MODULES_FILE, SentenceFiles
from vocabkit.tokenization.saving import save_vocabulary

# The hidden dimensions of the term counter: the bits of a term id, two flags and the output. The second half
# negates the first, so that the layer norms are almost the identity.
_HALF_WIDTH = 32
_BIT_COUNT = 20
_IS_FIRST = _BIT_COUNT
_IS_COUNTED = _BIT_COUNT + 1
_OUTPUT = _HALF_WIDTH - 1
_LOGIT_PER_BIT = 8.0  # a term that differs in one bit gets exp(-16) of the attention
_MASKED_LOGIT = -1024.0
_OUTPUT_SCALE = 2.0**-4


def export_word_vectors(directory: Path, model: Any, terms: Terms, vectors: WordVectors) -> None:
    """Append the modules to `model`, the `SentenceTransformer` in `directory`, whose weights gain rows."""
    entries = [msgspec.to_builtins(module) for module in SentenceFiles(directory).modules]
    with suppress_transformers_logs(), translate_write_errors(directory):
        if terms.new_ids:
            _add_marked_tokens(directory, terms)
        _disable_unpadding(directory)
        if not entries:  # a plain `transformers` model, which was loaded with mean pooling
            entries = [_create_entry(model[0], ""), _save_module(model[1], directory, 1)]
        counter = _create_term_counter(terms, get_max_positions(model[0].config.to_dict()))
        path = f"{len(entries)}_Transformer"
        counter.save_pretrained(directory / path)
        BertTokenizer().save_pretrained(directory / path)  # unused, but required to load the module
        entries.append(_create_entry(model[0], path))
        for module in _create_pooling_modules(terms, vectors):
            entries.append(_save_module(module, directory, len(entries)))
    write_json(
        directory / MODULES_FILE,
        [{"idx": index, "name": str(index)} | entry for index, entry in enumerate(entries)],
    )
    copy_config_permissions(directory)


def _create_entry(module: Any, path: str) -> dict[str, str]:
    return {"path": path, "type": f"{type(module).__module__}.{type(module).__name__}"}


def _save_module(module: Any, directory: Path, index: int) -> dict[str, str]:
    path = directory / f"{index}_{type(module).__name__}"
    path.mkdir()
    module.save(str(path))
    return _create_entry(module, path.name)


def _add_marked_tokens(directory: Path, terms: Terms) -> None:
    encoder = load_encoder(directory)
    assert encoder.checkpoint_format
    source_ids = [*range(len(encoder.vocabulary)), *(word[-1] for word in terms.new_ids)]
    encoder.replace_vocabulary(terms.vocabulary, [[token_id] for token_id in source_ids])
    encoder.checkpoint_format.write(directory, encoder.untrained)
    save_vocabulary(terms.vocabulary, directory)


def _disable_unpadding(directory: Path) -> None:
    """Keep batches padded under flash attention: otherwise the pooling ignores the token weights."""
    path = min(directory.glob("sentence_*_config.json"), default=directory / "sentence_bert_config.json")
    settings = msgspec.json.decode(path.read_bytes()) if path.exists() else {}
    write_json(path, settings | {"unpad_inputs": False})


def _create_pooling_modules(terms: Terms, vectors: WordVectors) -> list[Any]:
    """Return the modules that turn the counter's token weights into the result of `WordVectors.embed`."""
    width = len(vectors.projection)
    readout = torch.zeros(1, 2 * _HALF_WIDTH)
    readout[0, _OUTPUT], readout[0, _HALF_WIDTH + _OUTPUT] = 0.5 / _OUTPUT_SCALE, -0.5 / _OUTPUT_SCALE
    token_vectors = vectors.term_vectors[terms.term_ids]
    token_vectors[torch.from_numpy(terms.term_ids == UNCOUNTED)] = 0
    output_weight = torch.cat([vectors.projection, torch.eye(width)]).T.contiguous()
    keys = {"module_input_name": "token_embeddings", "module_output_name": "attention_mask"}
    return [
        # Pooling weights each token by its entry in the mask.
        modules.Dense(2 * _HALF_WIDTH, 1, False, nn.Flatten(), readout, **keys),
        modules.WordEmbeddings(WhitespaceTokenizer(stop_words=()), token_vectors).half(),
        # Pooling's `cls` mode passes this key on, which concatenates the encoder's vector and the term sum.
        modules.Normalize("sentence_embedding", "cls_token_embeddings"),
        modules.Pooling(width, ("cls", "mean_sqrt_len_tokens")),
        modules.Dense(2 * width, width, False, nn.Identity(), output_weight),
        modules.Normalize(),
    ]


def _create_term_counter(terms: Terms, position_count: int) -> Any:
    """Return a BERT with one attention head and fixed weights, which outputs k1 / (tf + k1) for each token.

    A token attends equally to all tf tokens of its own term, and k1 times as much to the text's first token.
    The attention on the first token is the output. It is 0 for an uncounted token, and 1 for the first.
    """
    config = BertConfig(
        vocab_size=len(terms.term_ids),
        hidden_size=2 * _HALF_WIDTH,
        num_hidden_layers=1,
        num_attention_heads=1,
        intermediate_size=1,
        max_position_embeddings=position_count,
        hidden_dropout_prob=0.0,
        attention_probs_dropout_prob=0.0,
        pad_token_id=None,
    )
    model = BertModel(config).requires_grad_(False)
    for name, weight in model.named_parameters():
        # Each row has two zeros, which a layer norm with this gain compensates for.
        weight.fill_(math.sqrt(1 - 1 / _HALF_WIDTH) if name.endswith("LayerNorm.weight") else 0)
    model.embeddings.word_embeddings.weight.copy_(_create_counter_embeddings(terms))

    attention = model.encoder.layer[0].attention
    query, key, value = attention.self.query, attention.self.key, attention.self.value
    # With f = 1 for the first token and else 0, a key is (bits + f, 1 - f, f, f). The first's bits are -1.
    bits = torch.arange(_BIT_COUNT)
    key.weight[bits, bits], key.weight[bits, _IS_FIRST], key.bias[bits] = 1, 0.5, 0.5
    key.weight[_BIT_COUNT, _IS_FIRST], key.bias[_BIT_COUNT] = -0.5, 0.5
    key.weight[_BIT_COUNT + 1 : _BIT_COUNT + 3, _IS_FIRST] = 0.5
    key.bias[_BIT_COUNT + 1 : _BIT_COUNT + 3] = 0.5
    query.weight[bits, bits], query.bias[_BIT_COUNT] = _LOGIT_PER_BIT, -_LOGIT_PER_BIT * _BIT_COUNT
    query.weight[_BIT_COUNT + 1, _IS_COUNTED] = -_MASKED_LOGIT / 2
    query.bias[_BIT_COUNT + 1] = _MASKED_LOGIT / 2
    query.bias[_BIT_COUNT + 2] = math.log(SATURATION)
    for weight in (query.weight, query.bias):
        weight *= math.sqrt(2 * _HALF_WIDTH)  # attention divides by it
    value.weight[0, _IS_FIRST], value.bias[0] = 0.5, 0.5
    attention.output.dense.weight[_OUTPUT, 0] = _OUTPUT_SCALE
    attention.output.dense.weight[_HALF_WIDTH + _OUTPUT, 0] = -_OUTPUT_SCALE
    return model


def _create_counter_embeddings(terms: Terms) -> Tensor:
    """Return the counter's embeddings: the bits of the term id and two flags, as 1 or -1, exact in bf16."""
    codes = torch.from_numpy(terms.term_ids) + 2  # 0 is for the first token, and 1 for uncounted ones
    is_counted = codes != UNCOUNTED + 2
    cls_id = terms.vocabulary.get_special_id("cls")
    codes[cls_id], is_counted[cls_id] = 0, True
    signs = (codes[:, None] >> torch.arange(_HALF_WIDTH) & 1).float()
    signs[cls_id, _IS_FIRST], signs[:, _IS_COUNTED], signs[:, _OUTPUT] = 1, is_counted, 0.5
    return torch.cat([2 * signs - 1, 1 - 2 * signs], dim=1)
