"""`adapt --shorten` on unseen documents, compared with the alternatives.

A passage is a run of sentences that the original does not truncate, so that both models read the same text.
Speed is in CPU time, tokenizing included, against the original in the same run.
"""

import argparse
import time
from pathlib import Path

import torch
from adapt_runs import MINILM, load_documents, run_adapt, sample
from sentence_transformers import SentenceTransformer


def iter_passages(documents, model):
    limit = model.max_seq_length - 2
    for document in documents:
        text, size = [], 0
        for sentence, ids in zip(
            document, model.tokenizer(document, add_special_tokens=False).input_ids, strict=True
        ):
            if size + len(ids) > limit:
                yield " ".join(text)
                text, size = [], 0
            if len(ids) <= limit:
                text, size = [*text, sentence], size + len(ids)
        yield " ".join(text)


def reduce_max_length(model, fraction):
    model.max_seq_length = round(model.max_seq_length * fraction)
    return model


def drop_last_layer(model):
    encoder = model[0].auto_model.encoder
    encoder.layer = encoder.layer[:-1]
    return model


def quantize_int8(model):
    return torch.ao.quantization.quantize_dynamic(model, {torch.nn.Linear})


def measure_encoding(model, texts):
    model.encode(texts[:4])
    start = time.process_time()
    vectors = model.encode(texts, batch_size=8, normalize_embeddings=True)
    seconds = time.process_time() - start
    return (
        vectors,
        seconds,
        sum(map(len, model.tokenizer(texts, truncation=True, max_length=model.max_seq_length).input_ids)),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seen")
    parser.add_argument("unseen")
    parser.add_argument("work_directory", type=Path)
    parser.add_argument("--percents", type=int, nargs="+", default=[10, 20, 30])
    parser.add_argument("--train", default="embeddings")
    parser.add_argument("--effort", type=float, default=1.0)
    parser.add_argument("--passages", type=int, default=200)
    parser.add_argument("--no-others", action="store_true", help="leave out the alternatives")
    arguments = parser.parse_args()

    def load(name=MINILM):
        return SentenceTransformer(str(name), device="cpu")

    models = {"original": load()}
    for percent in arguments.percents:
        directory = arguments.work_directory / f"{arguments.train}-{percent}"
        options = ["--shorten", percent, "--train", arguments.train, "--set", f"effort={arguments.effort}"]
        run_adapt(directory, MINILM, "--corpus", arguments.seen, *options)
        models[f"--shorten {percent}"] = load(directory)
        if percent == 20 and not arguments.no_others:
            models["--shorten 20 and int8"] = quantize_int8(load(directory))
    if not arguments.no_others:
        models["max_length at 3/4"] = reduce_max_length(load(), 0.75)
        models |= {"last layer dropped": drop_last_layer(load()), "int8": quantize_int8(load())}

    documents = sample(load_documents(arguments.unseen), arguments.passages)
    passages = sample(filter(None, iter_passages(documents, models["original"])), arguments.passages)
    sentences = sample([sentence for document in documents for sentence in document], arguments.passages)
    baseline = None
    for name, model in models.items():
        vectors, seconds, tokens = measure_encoding(model, passages)
        sentence_vectors = model.encode(sentences, normalize_embeddings=True)
        baseline = baseline or (vectors, seconds, tokens, sentence_vectors)
        print(
            f"{name}: tokens {tokens / baseline[2] - 1:+.1%}, {baseline[1] / seconds:.2f} times as fast, "
            "cosine "
            f"{(vectors * baseline[0]).sum(1).mean():.4f} on passages "
            f"and {(sentence_vectors * baseline[3]).sum(1).mean():.4f} on sentences",
            flush=True,
        )


if __name__ == "__main__":
    main()
