import pytest

from vocabkit import VocabkitError
from vocabkit.intervals import compute_ratio_interval
from vocabkit.privacy.contamination import TRAINING_HASHES_FILE, read_training_hashes, write_training_hashes
from vocabkit.terminology import Concept

GOUT = Concept("MESH:D006073", "Gout", ("podagra",))


def test_hashes_match_training_data_without_storing_it(tmp_path):
    write_training_hashes(tmp_path, texts=["Ana Quill has gout."], concepts=[GOUT, Concept("7", "Rickets")])
    hashes = read_training_hashes(tmp_path)
    assert hashes.has_text("ana  quill has GOUT") and hashes.has_text("Podagra")
    assert not hashes.has_text("Ana Quill has mumps.")
    assert hashes.has_concept(Concept("x", "gout")) and hashes.has_concept(
        Concept("D006073", "Urate arthritis")
    )
    assert not hashes.has_concept(Concept("7", "Scurvy"))
    assert not any(
        word in (tmp_path / TRAINING_HASHES_FILE).read_text().lower() for word in ("quill", "gout", "d006")
    )


def test_hashes_are_inherited_and_deterministic(tmp_path):
    write_training_hashes(tmp_path / "parent", concepts=[GOUT])
    written = []
    for _ in range(2):
        write_training_hashes(
            tmp_path / "child", texts=["a cough"], inherit=[tmp_path / "parent", tmp_path / "none"]
        )
        written.append((tmp_path / "child" / TRAINING_HASHES_FILE).read_bytes())
    hashes = read_training_hashes(tmp_path / "child")
    assert hashes.has_concept(GOUT) and hashes.has_text("a cough") and written[0] == written[1]
    assert not read_training_hashes(tmp_path / "none")


def test_guessed_texts_are_mostly_false_positives(tmp_path):
    write_training_hashes(tmp_path, texts=[f"patient {number} has HIV" for number in range(5)])
    hashes = read_training_hashes(tmp_path)
    assert 25 < sum(hashes.has_text(f"patient {number} has HIV") for number in range(50_000)) < 100


@pytest.mark.parametrize("text", ["{", '{"format_version": 2}'])
def test_read_training_hashes_rejects_invalid_file(tmp_path, text):
    (tmp_path / TRAINING_HASHES_FILE).write_text(text)
    with pytest.raises(VocabkitError, match=TRAINING_HASHES_FILE):
        read_training_hashes(tmp_path)


def test_ratio_interval_needs_enough_groups():
    assert compute_ratio_interval([(0, 1), (1, 1)] * 4) is None
    assert compute_ratio_interval([(1, 1)] * 20) is None
    assert compute_ratio_interval([(0, 1), (1, 1)] * 5) == pytest.approx((0.2, 0.8), abs=0.11)
