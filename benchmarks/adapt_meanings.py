"""`adapt` with no corpus and no glossary: what do the meanings gain, and what do they cost?

The control has the same objectives and no new tokens, so it trains the layers.
"""

import argparse
from pathlib import Path

from adapt_runs import (
    MINILM,
    compute_cosines,
    create_matching_split,
    print_scores,
    run_adapt,
    sample_ordinary_english,
)

from vocabkit.vocab import load_vocabulary

SETS = ["lay_terms", "drug_classes", "mesh_synonyms", "patient_phrases"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work_directory", type=Path)
    parser.add_argument("--model", default=MINILM)
    parser.add_argument("--effort", type=float, default=1.0)
    parser.add_argument("--control", action="store_true")
    parser.add_argument("--held-out", action="store_true", help="also score the third that was not tuned on")
    arguments = parser.parse_args()

    models, effort = [arguments.work_directory / "meaning"], ["--set", f"effort={arguments.effort}"]
    run_adapt(models[0], arguments.model, *effort)
    if arguments.control:
        models.append(arguments.work_directory / "no-new-tokens")
        run_adapt(
            models[1],
            arguments.model,
            "--vocab",
            arguments.model,
            "--init",
            "meaning",
            "--train",
            "all",
            *effort,
        )
    parts = [False, True] if arguments.held_out else [False]
    print_scores(
        [arguments.model, *models],
        [create_matching_split(name, arguments.work_directory, part) for name in SETS for part in parts],
    )

    english = sample_ordinary_english(4000)
    tokenized = (load_vocabulary(name).cut(english) for name in (arguments.model, models[0]))
    changed = [text for text, old, new in zip(english, *tokenized, strict=True) if old != new]
    # The other sentences have the same ids and use the same weights, so their cosine is 1.
    loss = (1 - compute_cosines(arguments.model, models[0], changed)).sum() / len(english)
    print(f"ordinary English: {len(changed) / len(english):.1%} changed, mean cosine {1 - loss:.4f}")


if __name__ == "__main__":
    main()
