import random

import pytest

from vocabkit.errors import VocabkitError
from vocabkit.finetune.presets.head import Prior, TrainingRow, fit_head, read_head
from vocabkit.io.outputs import write_json


def make_rows(source="", shift=0.0):
    rng, rows = random.Random(0), []
    for number in range(300):
        signal = rng.gauss(0, 1)
        features = {"signal": 10 + 3 * signal, "noise": rng.random(), "constant": 1.0}
        rows.append(TrainingRow(f"question {source} {number // 3}", features, signal > shift, 1.0, source))
    return rows


def fit_default_head(rows, seed=0):
    return fit_head(rows, seed, Prior(penalty=1.0, adaptation=0.4))


def predict_probability(head, signal, question="a new one"):
    return head.predict_probabilities([question], [{"signal": signal, "noise": 0.5, "constant": 1.0}])[0]


def test_head_learns_unscaled_features():
    head = fit_default_head(make_rows())
    assert predict_probability(head, 8) < 0.1 < 0.9 < predict_probability(head, 12)
    assert predict_probability(head, 1e6) == predict_probability(head, 100)


def test_question_labels_do_not_affect_own_score():
    rows = make_rows()
    question = rows[0].question
    flipped = [row._replace(correct=row.correct ^ (row.question == question)) for row in rows]
    assert predict_probability(fit_default_head(rows), 10, question) == predict_probability(
        fit_default_head(flipped), 10, question
    )
    assert predict_probability(fit_default_head(rows), 10) != predict_probability(
        fit_default_head(flipped), 10
    )


def test_duplicate_questions_share_folds():
    message = "aunt gout since March toes swell badly night cherry juice useful"
    rows = make_rows()
    rows[:2] = rows[0]._replace(question=message), rows[1]._replace(question=f"Subject line. {message}")
    flipped = [rows[0], rows[1]._replace(correct=not rows[1].correct), *rows[2:]]
    assert predict_probability(fit_default_head(rows), 10, message) == predict_probability(
        fit_default_head(flipped), 10, message
    )


def test_base_rate_of_other_source_does_not_shift_threshold():
    head = fit_default_head(make_rows() + make_rows("stricter", shift=1.0))
    assert predict_probability(head, 9.3) < 0.5 < predict_probability(head, 10.7)


def test_sign_constraint_is_enforced():
    head = fit_head(make_rows(), 0, Prior(penalty=1.0, decreasing=["signal"]))
    assert predict_probability(head, 8) == predict_probability(head, 12)


def test_seed_determines_folds():
    rows = make_rows()
    assert fit_default_head(rows, 1) == fit_default_head(rows, 1)
    assert fit_default_head(rows, 1).members != fit_default_head(rows, 2).members


def test_head_file_round_trips_and_invalid_file_is_named(tmp_path):
    head, path = fit_default_head(make_rows()), tmp_path / "head.json"
    write_json(path, head)
    assert read_head(path) == head
    assert "question" not in path.read_text()
    for text, pattern in [('{"format_version": 2}', "version"), ('{"format_version": 1}', "features")]:
        path.write_text(text)
        with pytest.raises(VocabkitError, match=f"head.json.*{pattern}"):
            read_head(path)
