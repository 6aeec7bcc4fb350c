"""Two risks of training on meanings: opposites that move together, and chemicals that drift onto others."""

import argparse
import gzip
import re

import torch
from adapt_runs import read_columns
from common import DATA

from vocabkit.models.device import create_device_config
from vocabkit.models.encoder import load_embedder

OPPOSITES = [
    *("hyper hypo", "micro macro", "tachy brady", "intra extra", "ectomy ostomy", "benign malignant"),
    *("left right", "increased decreased", "acute chronic", "upper lower", "type.1 type.2"),
]
COSINE_THRESHOLD = 0.8


def load_mesh_names():
    return [term for (term,) in read_columns(DATA / "glossaries" / "mesh_half.tsv.gz", "term")]


def find_opposite_terms():
    """Return the names of MeSH and HPO that differ in nothing but a pair of opposites, by that pair."""
    hpo = gzip.decompress((DATA / "glossaries" / "hpo_half.obo.gz").read_bytes()).decode()
    headings = [name for (name,) in read_columns(DATA / "terms" / "mesh_2015_headings.tsv", "mesh_name")]
    names = {name.lower() for name in (*headings, *re.findall(r"^name: (.*)", hpo, re.M))}
    pairs = {}
    for kind in OPPOSITES:
        one, other = (word.replace(".", " ") for word in kind.split())
        swapped = ((name, name.replace(one, other)) for name in sorted(names) if one in name)
        pairs[kind] = [pair for pair in swapped if pair[1] in names]
    return {kind: name_pairs for kind, name_pairs in pairs.items() if name_pairs}


def load_unknown_chemicals():
    """Return BC5CDR's chemicals, of its training and dev sets, whose concepts half of MeSH lacks."""
    known = {mesh_id for (mesh_id,) in read_columns(DATA / "glossaries" / "mesh_half.tsv.gz", "mesh_id")}
    files = (
        path for path in sorted((DATA / "linking" / "bc5cdr").iterdir()) if "test" not in path.name.lower()
    )
    rows = (
        line.split("\t")
        for path in files
        for line in gzip.decompress(path.read_bytes()).decode().splitlines()
    )
    chemicals = (row for row in rows if len(row) > 5 and row[4] == "Chemical")
    return sorted({row[3].lower() for row in chemicals if row[5] not in known and row[5] != "-1"})


def print_opposite_cosines(encoder, pairs):
    cosines = {
        kind: torch.cosine_similarity(*(encoder.encode(side) for side in zip(*name_pairs, strict=True)))
        for kind, name_pairs in pairs.items()
    }
    all_cosines = torch.cat(list(cosines.values()))
    kinds = ", ".join(f"{kind} {values.mean():.2f} ({len(values)})" for kind, values in cosines.items())
    print(f"{len(all_cosines)} opposites: mean cosine {all_cosines.mean():.3f}; {kinds}")


def find_nearest_names(encoder, chemicals, names):
    chemical_vectors, name_vectors = (
        torch.nn.functional.normalize(encoder.encode(texts)) for texts in (chemicals, names)
    )
    return (chemical_vectors @ name_vectors.T).max(1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+")
    pairs, chemicals, names = find_opposite_terms(), load_unknown_chemicals(), load_mesh_names()
    for model in parser.parse_args().models:
        encoder = load_embedder(model, create_device_config("fastest"))
        print(model)
        print_opposite_cosines(encoder, pairs)
        close_count = int((find_nearest_names(encoder, chemicals, names).values > COSINE_THRESHOLD).sum())
        print(
            f"{close_count} of {len(chemicals)} unknown chemicals are within {COSINE_THRESHOLD} of a name",
            flush=True,
        )


if __name__ == "__main__":
    main()
