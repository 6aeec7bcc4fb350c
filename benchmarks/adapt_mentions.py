"""Does `adapt` help on real mentions? NCBI-disease and BC5CDR's diseases, against MEDIC 2012.

`corpus` adapts on candidate set's unlabelled abstracts, and finds candidate bare mention's nearest name.
`glossary` adapts on MEDIC, and links candidate mention in its abstract.
"""

import argparse
from pathlib import Path

import numpy as np
from adapt_runs import MINILM, run_adapt
from linking_quality import MEDIC, SETS, link_with_timing, read_disease_mentions, report_accuracy

from vocabkit.linking import Linker, index
from vocabkit.models.encoder import load_embedder

PARTS = {"train and dev": False, "test": True}


def print_nearest_name_scores(model, sets, parts):
    encoder = load_embedder(model)
    names = {
        name.lower(): (name, concept.id) for concept in reversed(MEDIC.concepts) for name in concept.names
    }
    texts, ids = zip(*names.values(), strict=True)
    vectors = encoder.encode(texts)
    for name in sets:
        for part in parts:
            mentions = read_disease_mentions(name, PARTS[part])
            queries = sorted({mention.text for mention in mentions})
            best = dict(zip(queries, (encoder.encode(queries) @ vectors.T).argmax(1).tolist(), strict=True))
            report_accuracy(
                f"{model}: {name}, {part}",
                mentions,
                [[ids[best[mention.text]]] for mention in mentions],
                np.inf,
            )


def print_link_scores(model, directory, parts):
    index(model, MEDIC, directory)
    for name in SETS:
        for part in parts:
            mentions = read_disease_mentions(name, PARTS[part])
            report_accuracy(
                f"{model}: {name}, {part}", mentions, *link_with_timing(Linker.load(directory), mentions)
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog="Further options go to `adapt`.")
    parser.add_argument("source", choices=["corpus", "glossary"])
    parser.add_argument("work_directory", type=Path)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--only", nargs="+", choices=SETS, default=list(SETS), help="the sets, for corpus")
    arguments, options = parser.parse_known_args()
    if arguments.source == "corpus":
        print_nearest_name_scores(MINILM, arguments.only, arguments.parts)
        for name in arguments.only:
            run_adapt(
                model := arguments.work_directory / f"on-{name}", MINILM, "--corpus", SETS[name], *options
            )
            print_nearest_name_scores(model, [name], arguments.parts)
    else:
        model = arguments.work_directory / "glossary"
        run_adapt(model, MINILM, "--glossary", *MEDIC.files, "--set", "held_out=0", *options)
        for candidate, name in ((MINILM, "medic"), (model, "medic-adapted")):
            print_link_scores(candidate, arguments.work_directory / name, arguments.parts)


if __name__ == "__main__":
    main()
