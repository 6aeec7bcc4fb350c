import json
import re
import shutil
from functools import partial

import bm25s
import numpy as np
import pytest
import Stemmer
import torch
from safetensors.torch import load_file, save_file
from scipy.stats import spearmanr, zscore
from sentence_transformers import SentenceTransformer
from sklearn.feature_extraction.text import TfidfVectorizer
from toy_models import write_stock_model
from transformers import AutoModel, AutoTokenizer

from vocabkit import VocabkitError
from vocabkit.embeddings import EvaluateSettings, evaluate
from vocabkit.io.tables import write_table
from vocabkit.privacy.contamination import write_training_hashes
from vocabkit.report import evaluation_report
from vocabkit.terminology import Concept

pytestmark = pytest.mark.slow

SCRIPT_QUERY = "<script>alert(1)</script> nephralgia"
NO_BASELINES = EvaluateSettings(baselines=False)


@pytest.fixture(scope="module")
def texts(toy_sentences):
    distinct = list(dict.fromkeys(" ".join(sentence.split()[:9]) for sentence in toy_sentences))
    return [text for text in distinct if text[0].isalpha() and "nephralgia" not in text][:40]


@pytest.fixture(scope="module")
def data(tmp_path_factory, texts):
    directory = tmp_path_factory.mktemp("data")
    for name in ("terms", "beir/qrels"):
        (directory / name).mkdir(parents=True)
    queries = [f"{text} nephralgia" if index % 4 == 0 else text[2:] for index, text in enumerate(texts)]
    queries[0] = SCRIPT_QUERY
    write_table(directory / "terms/concepts.tsv", enumerate(texts), ["id", "name"])
    write_table(
        directory / "terms/queries.tsv",
        ((text, index) for index, text in enumerate(queries)),
        ["text", "ids"],
    )
    write_table(directory / "beir/corpus.tsv", enumerate(texts), ["_id", "text"])
    write_table(directory / "beir/queries.tsv", enumerate(queries), ["_id", "text"])
    write_table(directory / "beir/qrels/test.tsv", ((index, index, 1) for index in range(40)))
    write_table(directory / "pairs.tsv", zip(queries, reversed(texts), range(40), strict=True))
    return directory


@pytest.fixture(scope="module")
def base_model(toy_model):
    return toy_model("bert", "sentence_vector")


@pytest.fixture(scope="module")
def extended_model(tmp_path_factory, base_model):
    """The same model with one more token."""
    directory = shutil.copytree(base_model, tmp_path_factory.mktemp("models") / "extended_model")
    tokenizer, model = AutoTokenizer.from_pretrained(directory), AutoModel.from_pretrained(directory)
    tokenizer.add_tokens(["nephralgia"])
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    table = model.get_input_embeddings().weight.data
    table[-1] = table[100:104].sum(0)
    tokenizer.save_pretrained(directory)
    model.save_pretrained(directory)
    return directory


@pytest.fixture(scope="module")
def result(base_model, extended_model, data):
    return evaluate([base_model, extended_model], data)


def copy_with_config(model, directory, file, **values):
    directory = shutil.copytree(model, directory / "edited")
    (directory / file).write_text(json.dumps(json.loads((directory / file).read_text()) | values))
    return directory


def test_evaluate_matches_sentence_transformers(result, base_model, extended_model, texts):
    retrieval, similarity, matching = result.sets
    queries = [case.texts[0] for case in matching.cases]
    for number, directory in enumerate([base_model, extended_model]):
        model = SentenceTransformer(str(directory), device="cpu")
        scores = model.similarity(model.encode_query(queries), model.encode_document(texts))
        ranks = (scores >= scores.diagonal()[:, None] - 2e-6).sum(1)  # a tie counts against the model
        assert [outcome.rank for outcome in matching.scores[number].outcomes] == ranks.tolist()
        assert matching.scores[number].metrics["top1"] == pytest.approx((ranks == 1).float().mean())
        ndcg = ((ranks <= 10) / torch.log2(ranks + 1)).mean()
        assert retrieval.scores[number].metrics["ndcg10"] == pytest.approx(ndcg)
        cosines = model.similarity_pairwise(model.encode(queries), model.encode(texts[::-1]))
        assert similarity.scores[number].metrics["spearman"] == pytest.approx(
            spearmanr(cosines, range(40))[0]
        )


def test_gains_on_changed_cover_retokenized_queries(result):
    before, after = result.sets[2].scores
    assert [outcome.changed for outcome in after.outcomes] == [index % 4 == 0 for index in range(40)]
    assert (before.changed, before.gains, after.changed) == (0, {}, 10)
    assert after.gains["mrr"].mean == pytest.approx(after.metrics["mrr"] - before.metrics["mrr"])
    assert after.gains_on_changed["mrr"].mean == pytest.approx(4 * after.gains["mrr"].mean) != 0


@pytest.mark.parametrize("kind", ["splade", "router", "euclidean"])
def test_evaluate_uses_model_modules_and_similarity(tmp_path, toy_model, base_model, data, texts, kind):
    if kind == "euclidean":
        directory = copy_with_config(
            base_model, tmp_path, "config_sentence_transformers.json", similarity_fn_name=kind
        )
        model = SentenceTransformer(str(directory), device="cpu")
    else:
        model = write_stock_model(directory := tmp_path / kind, kind, toy_model())
    similarity, matching = evaluate(directory, [data / "pairs.tsv", data / "terms"], NO_BASELINES).sets
    queries = [case.texts[0] for case in matching.cases]
    scores = model.similarity(model.encode_query(queries), model.encode_document(texts))
    ranks = (scores >= scores.diagonal()[:, None] - 2e-6).sum(1)
    assert [outcome.rank for outcome in matching.scores[0].outcomes] == ranks.tolist()
    values = model.similarity_pairwise(model.encode(queries), model.encode(texts[::-1]))
    assert similarity.scores[0].metrics["spearman"] == pytest.approx(spearmanr(values, range(40))[0])


def test_baselines_match_their_libraries(result, base_model, extended_model, texts):
    retrieval, _, matching = result.sets
    queries = [case.texts[0] for case in matching.cases]
    names = (tfidf := TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3))).fit_transform(texts)
    stems = partial(bm25s.tokenize, stemmer=Stemmer.Stemmer("english"), return_ids=False, show_progress=False)
    (index := bm25s.BM25()).index(stems(texts), show_progress=False)
    bm25 = np.stack([index.get_scores(query) for query in stems(queries)])
    model = SentenceTransformer(str(base_model), device="cpu")
    cosines = model.similarity(model.encode_query(queries), model.encode_document(texts)).numpy()

    def compute_ranks(scores):
        return (scores >= scores.diagonal()[:, None] - 2e-6).sum(1)

    def approximate_ndcg(scores):
        return pytest.approx(np.mean((compute_ranks(scores) <= 10) / np.log2(compute_ranks(scores) + 1)))

    (baseline,), (bm25_score, fusion, later_fusion) = matching.baselines, retrieval.baselines
    assert baseline.metrics["mrr"] == pytest.approx(
        np.mean(1 / compute_ranks((tfidf.transform(queries) @ names.T).toarray()))
    )
    assert bm25_score.metrics["ndcg10"] == approximate_ndcg(bm25)
    assert fusion.metrics["ndcg10"] == approximate_ndcg(
        zscore(cosines, 1) + 0.35 * np.nan_to_num(zscore(bm25, 1))
    )
    assert [item.against for item in retrieval.baselines] == [str(base_model), str(base_model), fusion.model]
    assert later_fusion.model == f"BM25 + {extended_model}"


def test_metrics_exclude_seen_concepts(tmp_path, run_cli, result, base_model, extended_model, data, texts):
    trained = shutil.copytree(extended_model, tmp_path / "trained")
    write_training_hashes(trained, concepts=[Concept("x", text) for text in texts[:10]])
    (dataset,) = evaluate([base_model, trained], data / "terms").sets
    assert dataset.seen_count == 10 and [item.seen for item in dataset.scores[1].outcomes] == [
        index < 10 for index in range(40)
    ]
    for score, full_score in zip(dataset.scores, result.sets[2].scores, strict=True):
        reciprocal_ranks = [1 / outcome.rank for outcome in full_score.outcomes]
        assert score.metrics["mrr"] == pytest.approx(np.mean(reciprocal_ranks[10:]))
        assert score.seen_metrics["mrr"] == pytest.approx(np.mean(reciprocal_ranks[:10]))
    before, after = dataset.scores
    assert after.gains["mrr"].mean == pytest.approx(after.metrics["mrr"] - before.metrics["mrr"])

    write_training_hashes(trained, concepts=[Concept("x", text) for text in texts[10:]])
    stdout = run_cli(
        "evaluate", base_model, trained, "--data", data / "terms", "-o", tmp_path / "page.html"
    ).stdout
    assert "No verdict" in stdout and "*" not in stdout and "[" not in stdout
    assert "not judged" in (tmp_path / "page.html").read_text()


def test_truncation_is_reported(run_cli, base_model, data):
    stdout = run_cli("evaluate", base_model, "--data", data / "beir", "--set", "max_length=4").stdout
    assert re.search(r"\b80 texts.* [89]\d\.\d%", stdout)


def test_report_merges_duplicate_mentions(tmp_path, base_model):
    write_table(tmp_path / "concepts.tsv", [("A", "pain"), ("B", "gout")], ["id", "name"])
    write_table(tmp_path / "queries.tsv", [("pain", "B"), ("Pain", "B"), ("pain", "B")], ["text", "ids"])
    result = evaluate(base_model, tmp_path, EvaluateSettings(query_prompt="", baselines=False))
    assert result.sets[0].scores[0].interval is None
    page = evaluation_report(result, tmp_path / "page.html").read_text()
    assert page.lower().count("<div>pain") == 1 and "× 3" in page
    with pytest.raises(VocabkitError, match=r"concepts\.tsv"):
        evaluation_report(result, tmp_path / "concepts.tsv", force=True)


def test_report_escapes_and_counts_changed_examples(tmp_path, result, open_page):
    page = open_page(evaluation_report(result, tmp_path / "page.html"))
    assert page.locator("h2").all_inner_texts()[:3] == ["beir/test", "pairs", "terms"]
    assert SCRIPT_QUERY in page.inner_text("body")
    before, after = result.sets[0].scores
    better = sum(new.credit > old.credit for old, new in zip(before.outcomes, after.outcomes, strict=True))
    assert (
        page.get_by_text("Got better").first.locator("..").inner_text() == f"Got better: {better or 'none'}"
    )


def test_command_prints_scores_and_writes_report(tmp_path, run_cli, base_model, extended_model, data, result):
    page, sets = tmp_path / "page.html", [data / "terms", data / "pairs.tsv"]
    stdout = run_cli("evaluate", base_model, extended_model, "--data", *sets, "-o", page).stdout
    assert "terms: matching of 40 queries among 40 concepts" in stdout
    assert f"{100 * result.sets[1].scores[1].metrics['spearman']:.1f}" in stdout
    assert "page.html" in run_cli("evaluate", base_model, "--data", *sets, "-o", page, code=1).stderr
    payload = json.loads(
        run_cli("evaluate", "--data", sets[0], base_model, "--json", "-o", page, "--force").stdout
    )
    (score,) = payload["sets"][0]["scores"]
    assert (score["metrics"], score["outcomes"]) == (result.sets[2].scores[0].metrics, [])
    assert "Errors" in page.read_text()


def test_command_protects_inputs_and_rejects_corrupt_weights(tmp_path, run_cli, base_model, data):
    queries, concepts = data / "terms/queries.tsv", data / "terms/concepts.tsv"
    run_cli("evaluate", base_model, "--data", data, "-o", queries, "--force", code=1)
    run_cli("evaluate", base_model, "--data", queries, "-o", concepts, "--force", code=1)
    assert queries.read_text().startswith("text\tids") and concepts.read_text().startswith("id\tname")
    directory = shutil.copytree(base_model, tmp_path / "model")
    weights = load_file(directory / "model.safetensors")
    weights["embeddings.LayerNorm.bias"][0] = float("nan")
    save_file(weights, directory / "model.safetensors")
    assert (
        str(directory)
        in run_cli("evaluate", directory, "--data", data, "-o", tmp_path / "p.html", code=1).stderr
    )
    assert not (tmp_path / "p.html").exists()
