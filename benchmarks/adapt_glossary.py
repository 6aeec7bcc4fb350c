"""`adapt --glossary` on HPO, scored on concepts that it never saw, beside plain fine-tuning.

A third of the concepts, by a hash of their ids, is not trained on. Their lay terms are matched against
all the concepts of `lay_terms`. The control is sentence-transformers' usual loss on the same pairs, with no
new tokens, for as much CPU time as the arm before it took or ten epochs, whichever is less.
"""

import argparse
import random
import time
from pathlib import Path

import torch
from adapt_runs import MINILM, create_matching_split, is_held_out, print_scores, run_adapt
from common import DATA
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.losses import MultipleNegativesRankingLoss

from vocabkit.adaptation.data.glossary import get_concept_texts
from vocabkit.io.tables import write_table
from vocabkit.terminology import read_terminology

BATCH_SIZE, LEARNING_RATE, MAX_EPOCHS = 64, 1e-4, 10


def create_training_pairs(count):
    """Return rows of a concept id, its name, a synonym or definition, and whether that is a synonym."""
    concepts = [
        concept
        for concept in read_terminology(DATA / "glossaries" / "hpo_half.obo.gz").concepts
        if not is_held_out(concept.id)
    ]
    random.Random(0).shuffle(concepts)
    return [
        (concept.id, concept.name, other, other in concept.names)
        for concept in concepts
        for other in get_concept_texts(concept)[1:]
    ][:count]


def finetune_control(pairs, directory, seconds):
    torch.manual_seed(0)
    model, rng = SentenceTransformer(MINILM).train(), random.Random(0)
    loss, optimizer = MultipleNegativesRankingLoss(model), torch.optim.AdamW(model.parameters(), fused=True)
    batches = []
    for _ in range(MAX_EPOCHS):  # synonyms apart from definitions, to spend less on padding
        epoch = sorted(rng.sample(pairs, len(pairs)), key=lambda pair: pair[3])
        starts = range(0, len(epoch), BATCH_SIZE)
        batches += [epoch[start : start + BATCH_SIZE] for start in rng.sample(starts, len(starts))]
    start = time.process_time()
    for step, batch in enumerate(batches):
        if (progress := max(step / len(batches), (time.process_time() - start) / seconds)) >= 1:
            break
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * min(progress / 0.05, 1 - progress)
        loss([model.preprocess([pair[side] for pair in batch]) for side in (1, 2)], None).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
    minutes = (time.process_time() - start) / 60
    print(f"{directory.name}: {step * BATCH_SIZE / len(pairs):.1f} epochs in {minutes:.1f} CPU minutes")
    model.save(str(directory), create_model_card=False)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work_directory", type=Path)
    parser.add_argument("--pairs", type=int, help="by default all")
    parser.add_argument("--effort", type=float, default=1.0)
    parser.add_argument("--arms", nargs="+", default=["embeddings", "all", "control"])
    arguments = parser.parse_args()

    pairs, glossary = create_training_pairs(arguments.pairs), arguments.work_directory / "glossary.tsv"
    test = create_matching_split("lay_terms", arguments.work_directory, held_out=True)
    rows = [
        (concept_id, name, other * is_name, other * (not is_name))
        for concept_id, name, other, is_name in pairs
    ]
    write_table(glossary, rows, ("id", "name", "synonym", "definition"))
    print(f"{len(pairs):,} pairs")
    options = ["--glossary", glossary, "--set", "held_out=0", "--set", f"effort={arguments.effort}"]
    minutes = 0.0
    for arm in arguments.arms:
        if arm != "control":
            minutes = run_adapt(arguments.work_directory / arm, MINILM, *options, "--train", arm)[
                "cpu_minutes"
            ]
        elif not (arguments.work_directory / arm).exists():
            finetune_control(pairs, arguments.work_directory / arm, 60 * minutes)
    print_scores([MINILM, *(arguments.work_directory / arm for arm in arguments.arms)], test)


if __name__ == "__main__":
    main()
