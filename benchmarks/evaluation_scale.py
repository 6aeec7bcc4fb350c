"""Peak memory and CPU time of `evaluate` as the concepts grow, beside plain sentence-transformers.

    python benchmarks/evaluation_scale.py [--concepts 100000 1000000] [--peer-up-to 100000]

The model is a toy with vectors as wide as MiniLM's, so that memory is realistic and all but the encoder's own
arithmetic shows in the time. The peer encodes every concept, and then calls `semantic_search`.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

WORDS = [
    first + second for first in ("ab", "cy", "de", "fo", "gu", "hi", "ka", "lo") for second in "mnprstvz"
]
QUERIES = 500


def write_model(directory):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Dense, Pooling, Transformer
    from transformers import BertConfig, BertModel, BertTokenizer, set_seed

    set_seed(0)
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
    BertModel(BertConfig(vocab_size=len(tokens), **sizes)).save_pretrained(f"{directory}-bare")
    BertTokenizer(vocab={token: index for index, token in enumerate(tokens)}).save_pretrained(
        f"{directory}-bare"
    )
    SentenceTransformer(modules=[Transformer(f"{directory}-bare"), Pooling(16), Dense(16, 384)]).save(
        directory
    )


def write_dataset(directory, concepts):
    rng = random.Random(0)
    directory.mkdir()
    with (directory / "concepts.tsv").open("w") as names, (directory / "queries.tsv").open("w") as queries:
        print("id\tname", file=names)
        print("text\tids", file=queries)
        for number in range(concepts):
            words = rng.sample(WORDS, rng.randint(5, 8))
            print(f"C{number:07}\t{' '.join(words)}", file=names)
            if number % (concepts // QUERIES) == 0:
                print(f"{' '.join(words[:-1])}\tC{number:07}", file=queries)


def run_peer(model, directory):
    from sentence_transformers import SentenceTransformer, util

    concepts, queries = (
        [line.split("\t") for line in Path(directory, name).read_text().splitlines()[1:]]
        for name in ("concepts.tsv", "queries.tsv")
    )
    encoder = SentenceTransformer(model, device="cpu")
    options = {"batch_size": 256, "convert_to_tensor": True}
    query_vectors = encoder.encode([text for text, _ in queries], **options)
    hits = util.semantic_search(
        query_vectors, encoder.encode([name for _, name in concepts], **options), top_k=5
    )
    is_correct = [
        concepts[hit[0]["corpus_id"]][0] == key for hit, (_, key) in zip(hits, queries, strict=True)
    ]
    print(json.dumps({"sets": [{"scores": [{"metrics": {"top1": sum(is_correct) / len(is_correct)}}]}]}))


def measure_process(label, *arguments):
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE)
    stdout = process.stdout.read()
    usage = os.wait4(process.pid, 0)[2]
    top1 = json.loads(stdout)["sets"][0]["scores"][0]["metrics"]["top1"]
    seconds = usage.ru_utime + usage.ru_stime
    print(f"| {label} | {usage.ru_maxrss / 1024:,.0f} MB | {seconds:.0f} s | {top1:.1%} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--concepts", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--peer-up-to", type=int, default=100_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch_directory:
        model = Path(scratch_directory, "model")
        # In a child, since the peak of this process would count in those that it starts.
        subprocess.run([sys.executable, __file__, "write_model", model], check=True)
        print("| concepts | | peak memory | CPU time | top-1 |\n| --- | --- | --- | --- | --- |")
        for concepts in options.concepts:
            write_dataset(data := Path(scratch_directory, str(concepts)), concepts)
            command = ["-m", "vocabkit", "evaluate", model, "--data", data, "--json"]
            measure_process(f"{concepts:,} | evaluate", *command)
            if concepts <= options.peer_up_to:
                measure_process(f"{concepts:,} | evaluate, no baseline", *command, "--set", "baselines=false")
                measure_process(f"{concepts:,} | sentence-transformers", __file__, "peer", model, data)


if __name__ == "__main__":
    subcommands = {"write_model": write_model, "peer": run_peer}
    if len(sys.argv) > 1 and sys.argv[1] in subcommands:
        subcommands[sys.argv[1]](*sys.argv[2:])
    else:
        main()
