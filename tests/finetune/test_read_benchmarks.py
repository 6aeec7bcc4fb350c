import gzip
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vocabkit.errors import VocabkitError
from vocabkit.finetune import FinetuneSettings
from vocabkit.finetune.data.conll import convert_to_bio, extract_entities, read_conll
from vocabkit.finetune.data.examples import clean_text
from vocabkit.finetune.data.source import Source
from vocabkit.finetune.data.splits import read_inputs
from vocabkit.finetune.sources import find_sources
from vocabkit.finetune.tasks import TASKS


def read_pairs(task, path, label_names=None):
    return read_inputs(TASKS[task], Source(path), FinetuneSettings(label_names=label_names or {}))


def read_splits(task, data, **changes):
    return find_sources(task, data, FinetuneSettings(**changes)).read_splits()


def get_sizes(splits):
    return len(splits.train), len(splits.dev), len(splits.test)


@pytest.mark.slow
def test_mediqa_clone_has_expected_splits(mediqa):
    rqe, qa = read_splits("rqe", mediqa), read_splits("qa", mediqa)
    assert (get_sizes(rqe), get_sizes(qa)) == ((8588, 302, 230), (1701, 234, 1107))
    assert Counter(pair.label for pair in rqe.test) == {"entailment": 115, "not_entailment": 115}
    assert len({answer.group for answer in qa.train}) == 208  # though both files use the same 104 ids
    unlabeled = read_pairs("qa", mediqa / "MEDIQA_Task3_QA/MEDIQA2019-Task3-QA-TestSet.xml")
    assert unlabeled == [answer.remove_label() for answer in qa.test]
    with pytest.raises(VocabkitError, match="MedNLI"):
        read_splits("nli", mediqa)


@pytest.mark.slow
def test_missing_training_file_is_reported(shared_data):
    snli = read_splits("nli", shared_data / "nli/snli")
    assert get_sizes(snli) == (1022, 10000, 10000)
    assert "snli_1.0_sample1024" in snli.notes[0]
    healthver = read_splits("nli", shared_data / "nli/healthver")
    assert len(healthver.train) + len(healthver.dev) == 1917
    assert not {pair.group for pair in healthver.train} & {pair.group for pair in healthver.dev}
    assert "part of healthver_dev.csv" in healthver.notes[0]


def test_file_named_as_train_is_not_also_dev(mednli):
    splits = read_splits("nli", mednli, train="mli_dev_v1.jsonl", dev_share=0.25)
    assert get_sizes(splits) == (18, 6, 24)


def test_ambiguous_training_files_are_rejected(tmp_path, make_records, save_jsonl):
    for name in ("a_train.jsonl", "b_train.jsonl"):
        save_jsonl(tmp_path / name, make_records(2))
    with pytest.raises(VocabkitError, match=r"a_train.jsonl, b_train.jsonl.*--set train=FILE"):
        read_splits("nli", tmp_path)


def test_test_labels_come_from_truth_file(mednli, tmp_path, make_records, save_jsonl):
    data = make_records(2, start=50)
    test = save_jsonl(tmp_path / "shared_task.jsonl", [{**item, "gold_label": ""} for item in data])
    labels = tmp_path / "truth.csv"
    labels.write_text(
        "\ufeffpair_id,label\n" + "".join(f"{e['pairID']},{e['gold_label']}\n" for e in data[::-1])
    )
    splits = read_splits("nli", mednli, test=str(test), test_labels=str(labels))
    assert [pair.label for pair in splits.test] == [item["gold_label"] for item in data]
    with pytest.raises(VocabkitError, match=r"truth\.csv: 6 "):
        read_splits("nli", mednli, test_labels=str(labels))


def test_subsampling_keeps_whole_groups_for_any_seed(mednli):
    first, second = (read_splits("nli", mednli, max_train=20, max_eval=10, seed=seed) for seed in (1, 2))
    assert first == second
    assert get_sizes(first) == (18, 9, 9)
    assert set(Counter(pair.group for pair in first.train).values()) == {3}


@pytest.mark.parametrize(
    "content",
    [
        b'{"sentence1": "It \\u00b5 hurts", "sentence2": "Pain, then", "gold_label": "e", "pairID": 7}',
        "Export\n\nID;Premise;Hypothesis;Label\r\n7;It µ hurts;Pain, then;E\r\n;;;\r\n".encode("cp1252"),
        "\ufeffid\tevidence\tclaim\tlabel\n7\tIt\u00a0µ  hurts\tPain,\u200b then\tSupports\n".encode(),
        gzip.compress('pair_id,prem,hyp,label\n7,It µ hurts,"Pain,\nthen",entails\n'.encode(), mtime=0),
    ],
)
def test_nli_reads_table_variants(tmp_path, content):
    (tmp_path / "pairs").write_bytes(content)
    [pair] = read_pairs("nli", tmp_path / "pairs")
    assert (pair.id, pair.first, pair.second, pair.label) == ("7", "It µ hurts", "Pain, then", "entailment")


def test_numbered_labels_require_label_names(tmp_path):
    (tmp_path / "pairs.csv").write_text("premise,hypothesis,label\na,b,2\n")
    with pytest.raises(VocabkitError, match=r"line 2: '2'.*label_names"):
        read_pairs("nli", tmp_path / "pairs.csv")
    assert read_pairs("nli", tmp_path / "pairs.csv", {"2": "contradiction"})[0].label == "contradiction"


@pytest.mark.parametrize(
    ("task", "content", "message"),
    [
        ("nli", "premise,hypothesis,label\na,b,Mr Private has gout\n", "line 2.*label"),
        ("nli", '{"premise": "Private"}\n', "data.*second_text_column"),
        ("nli", '{"premise": "Private", "hypothesis": 7}\n', "line 1.*hypothesis"),
        ("nli", "premise,hypothesis\n", "data: .*examples"),
        ("rqe", '<set>\n<pair pid="1"><chq>Private</chq></pair></set>', "line 2.*<faq>"),
        ("rqe", '<set><pair pid="1"><chq>Private', "data: .*XML"),
        ("qa", '<set><pair pid="1"/></set>', "data: .*rqe"),
        ("qa", "<a>" * 5000, "data: .*XML"),
    ],
)
def test_read_error_names_location_and_omits_text(tmp_path, task, content, message):
    (tmp_path / "data").write_text(content)
    with pytest.raises(VocabkitError, match=message) as error:
        read_pairs(task, tmp_path / "data")
    assert "Private" not in str(error.value)


def test_xml_entities_do_not_read_files(tmp_path):
    (tmp_path / "other.txt").write_text("elsewhere")
    (tmp_path / "rqe.xml").write_text(
        f'<!DOCTYPE s [<!ENTITY x SYSTEM "{(tmp_path / "other.txt").as_uri()}">]>'
        '<s><pair pid="1"><chq>&x;</chq><faq>b</faq></pair></s>'
    )
    assert "elsewhere" not in read_pairs("rqe", tmp_path / "rqe.xml")[0].first


def test_clean_text_normalizes_scraped_text():
    assert clean_text(" &quot;a&quot;\u00a0b\u200bc\n R&D &para ") == '"a" bc R&D &para'
    assert clean_text("Me\u0301nie\u0300re") == "Ménière"


@pytest.mark.slow
def test_real_conll_has_expected_counts(shared_data):
    ncbi = read_conll(Source(shared_data / "ner/NCBI-disease/test.txt.gz"))
    assert (len(ncbi), sum(len(extract_entities(sentence.label)) for sentence in ncbi)) == (940, 960)
    cdr = read_conll(Source(shared_data / "ner/bc5cdr/train.txt.gz"))
    assert (len(cdr), len({sentence.group for sentence in cdr})) == (3942, 500)
    assert (cdr[0].words[0], cdr[0].label[0]) == ("Naloxone", "B-Entity")  # `I-Entity` in the file


def test_conll_accepts_no_tags_and_rejects_invalid_tag(tmp_path):
    (tmp_path / "ner.txt").write_text("O\ngout\n\n\nhurts")
    assert [(s.words, s.label) for s in read_conll(Source(tmp_path / "ner.txt"))] == [
        (("O", "gout"), None),
        (("hurts",), None),
    ]
    (tmp_path / "ner.txt").write_text("a O\n\nb O\ngout Disease\n")
    with pytest.raises(VocabkitError, match="line 4"):
        read_conll(Source(tmp_path / "ner.txt"))


@pytest.mark.parametrize("content", ["a,O\nb,O\n", "a O x\nb O y\n", '"a" "O"\n'])
def test_conll_rejects_misplaced_tags(tmp_path, content):
    (tmp_path / "ner.txt").write_text(content)
    with pytest.raises(VocabkitError, match=r"ner\.txt.*column"):
        read_conll(Source(tmp_path / "ner.txt"))


def test_tag_schemes_give_same_entities():
    schemes = ("B-A I-A B-A O B-B", "I-A I-A B-A O I-B", "B-A E-A S-A O S-B", "B-A L-A U-A O U-B")
    assert {convert_to_bio(tags.split()) for tags in schemes} == {tuple(schemes[0].split())}


@given(st.lists(st.sampled_from(["O", "B-A", "I-A", "E-A", "S-B", "I-B", "B", "I"]), max_size=12))
def test_convert_to_bio_preserves_entities(tags):
    assert extract_entities(convert_to_bio(tags)) == extract_entities(tags)
    assert [tag == "O" for tag in convert_to_bio(tags)] == [tag == "O" for tag in tags]


def test_rqe_reads_spaced_headers_and_float_labels(tmp_path):
    file = tmp_path / "pairs.csv"
    file.write_text("Pair ID,CHQ,FAQ,Gold Label\np7,a,b,1.000000000000000000e+00\np8,c,d,0.0\n")
    actual = [(pair.id, pair.label) for pair in read_pairs("rqe", file)]
    assert actual == [("p7", "entailment"), ("p8", "not_entailment")]
    file.write_text(" \n")
    with pytest.raises(VocabkitError, match=r"pairs\.csv.*empty"):
        read_pairs("rqe", file)


@pytest.mark.parametrize(
    "content",
    [
        "1\tGive\tO\n2\t#\tO\n3\tzinc\tB-Drug\n",
        "s1 0 Give VB O\ns1 1 # SYM O\ns1 2 zinc NN B-Drug\n",
        "#begin\n# text = blood of type O\nGive O\n# O\nzinc B-Drug\n# the end\n",
        "# sent_id = 4\nGive\n#\nzinc\n",
        "1 Give VERB\n2 # SYM\n3 zinc NOUN\n",
    ],
)
def test_conll_comments_and_counters_are_not_words(tmp_path, content):
    (tmp_path / "ner.txt").write_text(content)
    [sentence] = read_conll(Source(tmp_path / "ner.txt"))
    assert sentence.words == ("Give", "#", "zinc")
    assert sentence.label == (("O", "O", "B-Drug") if "Drug" in content else None)


@pytest.mark.parametrize("content", ["Give zinc now.\nHold the iron.\n", "GIVE ZINC\n", "id,text\n1,zinc\n"])
def test_running_text_is_not_detected_as_conll(tmp_path, content):
    (tmp_path / "ner.txt").write_text(content)
    sentences = read_pairs("ner", tmp_path / "ner.txt")
    assert "zinc" in [word.lower() for word in sentences[0].words]
    assert sentences[0].starts[0] == 0


def test_stray_quotes_do_not_join_pairs(tmp_path):
    (tmp_path / "pairs.tsv").write_text('id\tchq\tfaq\tlabel\n1\ta\t"b\t0\n2\tc\t3"\t1\n3\te\tf\t1\n')
    assert [pair.label[0] for pair in read_pairs("rqe", tmp_path / "pairs.tsv")] == ["n", "e", "e"]


def test_single_class_training_set_is_reported(tmp_path):
    (tmp_path / "pairs.csv").write_text("chq,faq,label\na,b,0\nc,d,0\n")
    assert "'not_entailment'" in read_splits("rqe", tmp_path / "pairs.csv").notes[-1]
