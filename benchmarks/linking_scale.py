"""An index of a million names: memory, start-up, agreement with exact search, and time beside the encoder's.

    python benchmarks/linking_scale.py MEDIC_INDEX OUTPUT_DIRECTORY

The names beyond MEDIC's are pairs of its names, and their vectors are mixtures of the two with noise,
since encoding them takes half an hour. The mentions are real, distinct and no names, and are really encoded.
"""

import random
import resource
import subprocess
import sys
import time
from pathlib import Path

from common import DATA

NAME_COUNT, MENTION_COUNT = 1_000_000, 1500


def build_large_index(medic, directory):
    import numpy as np

    from vocabkit.linking import index, indexer
    from vocabkit.linking.results import TERMINOLOGY_FILE, read_index_result
    from vocabkit.linking.vectors import VECTORS_FILE, encode_texts, normalize_vectors
    from vocabkit.terminology import Concept, Terminology, load_terminology

    concepts = list(load_terminology(medic / TERMINOLOGY_FILE).concepts)
    real, stored = [name for concept in concepts for name in concept.names], np.load(medic / VECTORS_FILE)
    rows, short = {name: row for row, name in enumerate(real)}, [name for name in real if len(name) < 20]
    rng, noise = random.Random(0), np.random.default_rng(0)
    for number in range((NAME_COUNT - len(real)) // 3):
        first, second = rng.choice(concepts).names, rng.choice(short)
        names = [
            f"{rng.choice(first)} {connector} {second}" for connector in ("{with}", "{after}", "{due to}")
        ]
        concepts.append(Concept(f"X{number}", names[0], tuple(names[1:])))

    def mix_vectors(encoder, texts):
        if not all(" {" in text for text in texts):  # words, which are really encoded
            return encode_texts(encoder, texts)
        first, second = (
            normalize_vectors(stored[[rows[part] for part in parts]])
            for parts in ([text.split(" {")[0] for text in texts], [text.split("} ")[-1] for text in texts])
        )
        vectors = first + 0.6 * second + 0.015 * noise.standard_normal(first.shape, np.float32)
        return (vectors * (127 / abs(vectors).max(1, keepdims=True))).round().astype(np.int8)

    indexer.encode_texts = mix_vectors
    index(read_index_result(medic).model, Terminology(concepts), directory, reuse=medic)
    print(f"built in {time.process_time():.0f} s of CPU and {get_peak_gigabytes():.2f} GB, less the encoding")


def measure_linking(directory):
    from vocabkit.linking import Linker, read_coded_mentions

    linker = Linker.load(directory)
    linker.link("heart attack in a child")
    print(f"ready after {time.process_time():.1f} s of CPU")

    import numpy as np

    from vocabkit.linking.names import LexicalFeatures

    files = [DATA / "matching" / name / "queries.tsv" for name in ("lay_terms", "patient_phrases")]
    texts = {mention.text.lower() for file in files for mention in read_coded_mentions(file)}
    for file in sorted((DATA / "linking").glob("*/*[Dd]evelop*")):
        texts |= {mention.text for mention in read_coded_mentions(file) if mention.type != "Chemical"}
    texts = random.Random(0).sample(sorted(texts), len(texts))
    is_name = np.isin(LexicalFeatures.from_texts(texts).word_keys, linker.matcher.names.spellings.word_keys)
    texts = [text for text, known in zip(texts, is_name, strict=True) if not known][:MENTION_COUNT]

    sentence_model, links, seconds = linker.matcher.encode.args[0].sentence_model, [], np.zeros(2)
    for start in range(0, len(texts), 500):  # in turns, so that both meet the same load
        before = time.process_time()
        sentence_model.encode(texts[start : start + 500], show_progress_bar=False)
        between = time.process_time()
        links += linker.link(texts[start : start + 500], min_confidence=0)
        seconds += between - before, time.process_time() - between
    encoding_ms, linking_ms = seconds * 1000 / len(texts)
    print(f"ms per mention: encoding {encoding_ms:.2f}, linking {linking_ms:.2f}")
    print(f"ratio {linking_ms / encoding_ms:.2f}")
    print(f"peak memory {get_peak_gigabytes():.2f} GB, for {linker.metadata.names:,} names")

    exact = Linker.load(directory)
    exact.matcher.vectors.clusters = None
    same = [
        a.concept_ids == b.concept_ids
        for a, b in zip(links, exact.link(texts, min_confidence=0), strict=True)
    ]
    print(f"first answers as in exact search: {np.mean(same):.1%} of {len(same):,}")


def get_peak_gigabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


if __name__ == "__main__":
    medic, directory = map(Path, sys.argv[1:3])
    if sys.argv[3:]:
        build_large_index(medic, directory)
    else:
        if not (directory / "manifest.json").exists():
            subprocess.run([sys.executable, *sys.argv, "build"], check=True)
        measure_linking(directory)
