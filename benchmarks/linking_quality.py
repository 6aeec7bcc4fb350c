"""Accuracy on NCBI-disease and BC5CDR against MEDIC 2012, beside scispaCy's candidate generator.

python benchmarks/linking_quality.py DIRECTORY          # the test sets; DIRECTORY keeps the indexes
python benchmarks/linking_quality.py DIRECTORY --fit    # the confidence's weights, from train and dev
"""

import argparse
import random
import time
import zlib
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
from common import DATA

from vocabkit.linking import DEFAULT_MIN_CONFIDENCE, Linker, confidence, index, read_coded_mentions
from vocabkit.linking.resolution import resolve_mentions
from vocabkit.terminology import Terminology, read_terminology

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MEDIC = read_terminology(DATA / "glossaries" / "medic_06Jul2012.txt.gz")
SETS = {"NCBI-disease": DATA / "linking" / "ncbi_disease", "BC5CDR": DATA / "linking" / "bc5cdr"}


def list_split_files(name, test):
    return [file for file in sorted(SETS[name].iterdir()) if ("test" in file.name.lower()) == test]


def read_disease_mentions(name, test):
    return [
        mention
        for file in list_split_files(name, test)
        for mention in read_coded_mentions(file)
        if mention.type != "Chemical"
    ]


def get_gold_ids(mention):
    return [{concept.id for concept in MEDIC.resolve(key)} for key in mention.ids]


def is_correct(mention, ids):
    """Return whether `ids` has mention concept of a composite, and no other."""
    gold = get_gold_ids(mention)
    return bool(ids) and set(ids) <= set().union(*gold) and all(options & set(ids) for options in gold)


def report_accuracy(label, mentions, predictions, seconds):
    examples = [
        (mention, ids)
        for mention, ids in zip(mentions, predictions, strict=True)
        if any(get_gold_ids(mention))
    ]
    first_accuracy = np.mean(
        [any(options & set(ids[:1]) for options in get_gold_ids(mention)) for mention, ids in examples]
    )
    strict_accuracy = np.mean([is_correct(*example) for example in examples])
    speed = len(mentions) / seconds
    print(
        f"{label:50} {len(examples)} mentions  "
        f"first {first_accuracy:.1%}  all {strict_accuracy:.1%}  {speed:,.0f}/s",
        flush=True,
    )


def report_precision(
    label, mentions, predictions, confidences, concept_ids, threshold=DEFAULT_MIN_CONFIDENCE
):
    correct, accepted = (
        np.array(list(map(is_correct, mentions, predictions))),
        np.array(confidences) >= threshold,
    )
    answerable = sum(
        bool(mention.ids) and all(ids & concept_ids for ids in get_gold_ids(mention)) for mention in mentions
    )
    print(
        f"{label:50} precision {correct[accepted].mean():.1%}  "
        f"recall {correct[accepted].sum() / answerable:.1%}  "
        f"confidence {np.array(confidences)[accepted].mean():.3f}",
        flush=True,
    )


def sample_half_concepts(seed):
    return random.Random(seed).sample(MEDIC.concepts, len(MEDIC.concepts) // 2)


def link_with_timing(linker, mentions):
    start = time.process_time()
    links = linker.link(mentions, min_confidence=0)
    return [link.concept_ids for link in links], time.process_time() - start


def score_test_sets(directory):
    for name in SETS:
        mentions = read_disease_mentions(name, test=True)
        report_accuracy(
            f"{name}, MEDIC alone", mentions, *link_with_timing(Linker.load(directory / "medic"), mentions)
        )
        index(
            MODEL,
            MEDIC,
            directory / name,
            examples=list_split_files(name, test=False),
            reuse=directory / "medic",
        )
        report_accuracy(
            f"{name}, with examples", mentions, *link_with_timing(Linker.load(directory / name), mentions)
        )
    for seed in range(3):
        concepts, mentions = sample_half_concepts(seed), read_disease_mentions("BC5CDR", test=True)
        index(MODEL, Terminology(concepts), directory / f"half-{seed}", reuse=directory / "medic")
        links = Linker.load(directory / f"half-{seed}").link(mentions, min_confidence=0)
        predictions, confidences = [link.concept_ids for link in links], [link.confidence for link in links]
        report_precision(
            f"BC5CDR, half {seed}", mentions, predictions, confidences, {concept.id for concept in concepts}
        )


def load_synonym_sets():
    """Yield a label, a terminology, and the text and ids of mentions that are not its names."""
    generator, concepts, queries = random.Random(0), [], []
    for concept in read_terminology(DATA / "glossaries" / "hpo_half.obo.gz").concepts:
        synonyms = concept.synonyms
        if generator.random() < 0.5:
            queries += [(text, (concept.id,)) for text in generator.sample(synonyms, min(2, len(synonyms)))]
            synonyms = ()
        concepts.append(msgspec.structs.replace(concept, synonyms=synonyms, lay=(), abbreviations=()))
    yield "hpo", Terminology(concepts), queries
    for label in ("lay_terms", "mesh_synonyms", "patient_phrases"):
        directory = DATA / "matching" / label
        queries = [(mention.text, mention.ids) for mention in read_coded_mentions(directory / "queries.tsv")]
        yield label, read_terminology(directory / "concepts.tsv"), queries


def score_synonym_sets(output_directory):
    """Compare `link` with the nearest name. Concepts whose id has an even CRC are the dev set."""
    for label, terminology, queries in load_synonym_sets():
        index(MODEL, terminology, output_directory / label)
        linker = Linker.load(output_directory / label)
        test_queries = [(text, ids) for text, ids in queries if zlib.crc32(ids[0].encode()) % 2]
        texts, names = [text for text, _ in test_queries], linker.matcher.names
        rows, _ = linker.matcher.vectors.search(linker.matcher.encode(texts), 1)
        predictions = {
            "nearest name": [names.get_concept_ids(concept) for concept in names.concepts[rows[:, 0]]],
            "link": [link.concept_ids for link in linker.link(texts, min_confidence=0)],
        }
        for method, predicted_ids in predictions.items():
            pairs = zip(predicted_ids, test_queries, strict=True)
            accuracy = np.mean([predicted[0] in expected for predicted, (_, expected) in pairs])
            print(f"{f'{label}, {method}':50} {len(texts)} mentions  first {accuracy:.1%}", flush=True)


def score_scispacy():
    """Its parts builder needs SciPy below 1.11, so this makes the same vectorizer, and a lighter graph."""
    import nmslib
    import spacy
    from scispacy.abbreviation import AbbreviationDetector
    from scispacy.candidate_generation import CandidateGenerator
    from scispacy.linking_utils import Entity, KnowledgeBase
    from sklearn.feature_extraction.text import TfidfVectorizer

    base = KnowledgeBase(
        Entity(concept.id, concept.name, list(concept.synonyms)) for concept in MEDIC.concepts
    )
    vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3), min_df=10, dtype=np.float32)
    vectors = vectorizer.fit_transform(aliases := list(base.alias_to_cuis))
    rows = np.flatnonzero(vectors.getnnz(1))
    graph = nmslib.init(method="hnsw", space="cosinesimil_sparse", data_type=nmslib.DataType.SPARSE_VECTOR)
    graph.addDataPointBatch(vectors[rows])
    graph.createIndex({"M": 24, "efConstruction": 100, "post": 0, "indexThreadQty": 1})
    graph.setQueryTimeParams({"efSearch": 200})
    generate = CandidateGenerator(graph, vectorizer, [aliases[row] for row in rows], base)
    detect = AbbreviationDetector(nlp := spacy.blank("en"))
    for name in SETS:
        mentions, start = read_disease_mentions(name, test=True), time.process_time()
        defined = {
            text: {span.text: span._.long_form.text for span in detect(nlp(text))._.abbreviations}
            for text in {mention.document for mention in mentions}
        }
        texts = [defined[mention.document].get(mention.text, mention.text) for mention in mentions]
        ranked = (
            sorted(candidates, key=lambda c: (-max(c.similarities), c.concept_id))
            for candidates in generate(texts, 30)
        )
        predictions = [[candidate.concept_id for candidate in candidates[:1]] for candidates in ranked]
        report_accuracy(f"{name}, scispaCy", mentions, predictions, time.process_time() - start)
        nearest = (vectorizer.transform(texts[n : n + 500]) @ vectors.T for n in range(0, len(texts), 500))
        best = np.concatenate([scores.toarray().argmax(1) for scores in nearest])
        predictions = [[min(base.alias_to_cuis[aliases[row]])] for row in best]
        report_accuracy(f"{name}, its vectors searched exactly", mentions, predictions, float("inf"))


def fit_confidence(directory):
    linker, outcomes, runs = Linker.load(directory / "medic", precision="fastest"), [], []
    names, vectors = linker.matcher.names, {}
    calibration = confidence.calibrate_confidence(linker.matcher)

    def encode_once(texts):
        if new := [text for text in texts if text not in vectors]:
            vectors.update(zip(new, linker.matcher.encode(new), strict=True))
        return np.array([vectors[text] for text in texts])

    for name in SETS:
        for seed in (10, 11, 12):
            mentions, concept_ids = (
                read_disease_mentions(name, test=False),
                {concept.id for concept in sample_half_concepts(seed)},
            )
            hidden = np.array([concept.id not in concept_ids for concept in MEDIC.concepts])[names.concepts]
            matcher = replace(linker.matcher, encode=encode_once, hidden_rows=hidden)
            pairs = [
                pair for pair in zip(mentions, resolve_mentions(mentions, matcher), strict=True) if pair[1]
            ]
            predictions = [
                [key for part in parts for key in names.get_concept_ids(part.candidates[0].concept)]
                for _, parts in pairs
            ]
            runs.append((f"{name}, half {seed}", pairs, predictions, concept_ids))
            outcomes += {
                (mention.document, mention.text): (parts[0], is_correct(mention, ids))
                for (mention, parts), ids in zip(pairs, predictions, strict=True)
                if len(parts) == 1
            }.values()
    fitted = confidence.fit_weights(calibration, outcomes, regularization=1)
    print(fitted.weights)
    for label, pairs, predictions, concept_ids in runs:
        confidences = [confidence.compute_confidences(fitted, parts).prod() for _, parts in pairs]
        for threshold in (0.4, 0.45, 0.5):
            report_precision(
                f"{label}, from {threshold}",
                [mention for mention, _ in pairs],
                predictions,
                confidences,
                concept_ids,
                threshold,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("directory", type=Path)
    parser.add_argument("--fit", action="store_true")
    parser.add_argument("--no-peer", action="store_true", help="leave scispaCy out")
    arguments = parser.parse_args()
    index(MODEL, MEDIC, arguments.directory / "medic")
    (fit_confidence if arguments.fit else score_test_sets)(arguments.directory)
    if not arguments.fit:
        score_synonym_sets(arguments.directory)
    if not (arguments.fit or arguments.no_peer):
        score_scispacy()
