import gzip
import json
import os
import shutil
import signal
import subprocess
import sys

import msgspec
import pytest

from vocabkit.corpus import SplitSettings, chunks, open_corpus, shard_writer, split
from vocabkit.corpus.shards import CLEANING_VERSION
from vocabkit.errors import VocabkitError

FAST = SplitSettings(splitter="fast")


@pytest.fixture
def archive(tmp_path, make_tar, make_articles):
    path = tmp_path / "articles.tar.gz"
    path.write_bytes(make_tar(make_articles(60)))
    return path


def read_directory(directory):
    return {
        str(path.relative_to(directory)): path.read_bytes() for path in directory.rglob("*") if path.is_file()
    }


def read_sorted_documents(sources):
    with open_corpus(sources) as corpus:
        return sorted(corpus.documents("all"))


@pytest.mark.slow
def test_cli_writes_bert_format_and_detects_changed_settings(run_cli, make_article, tmp_path):
    (tmp_path / "a.xml").write_bytes(make_article("<p>One. Two.</p>", pmc=7))
    (tmp_path / "b.txt").write_text("Three.")
    arguments = ["split", tmp_path / "a.xml", tmp_path / "b.txt", "-o", tmp_path / "out", "--json"]
    result = json.loads(run_cli(*arguments).stdout)
    (shard,) = (tmp_path / "out").glob("*.txt.gz")
    assert gzip.decompress(shard.read_bytes()) == b"One.\nTwo.\n\nThree.\n\n"
    assert (result["splitter"], result["documents"], result["validation_documents"]) == ("scispacy", 2, 0)
    assert json.loads(run_cli(*arguments).stdout) == result
    assert "seed" in run_cli(*arguments, "--seed", 1, code=1).stderr
    run_cli(*arguments, "--seed", 1, "--force")


@pytest.mark.slow
def test_split_defaults_to_fast_without_scispacy(run_cli, archive, tmp_path, monkeypatch):
    monkeypatch.setattr("vocabkit.corpus.sentences.splitters.has_extra", lambda extra: False)
    result = run_cli("split", archive, "-o", tmp_path / "out", "--json")
    assert json.loads(result.stdout)["splitter"] == "fast"
    assert "fast" in result.stderr
    split(archive, tmp_path / "from_python")
    assert (
        json.loads((tmp_path / "from_python" / "manifest.json").read_text())["settings"]["splitter"] == "fast"
    )


@pytest.mark.slow
def test_cli_lists_malformed_article_and_fails_on_truncation(run_cli, make_tar, make_articles, tmp_path):
    archived = make_tar({"bad.xml": b"<article><p>", "noise.xml": b"Error 503", **make_articles(30)})
    (tmp_path / "whole").write_bytes(archived)
    (tmp_path / "cut").write_bytes(archived[:-300])
    whole = run_cli("split", tmp_path / "whole", "-o", tmp_path / "a", "--splitter", "fast")
    assert "whole/bad.xml:" in whole.stderr
    assert len((tmp_path / "a" / "skipped.jsonl").read_text().splitlines()) == 2
    for _ in range(2):
        cut = run_cli("split", tmp_path / "cut", "-o", tmp_path / "b", "--splitter", "fast", code=1)
        assert f"{tmp_path / 'cut'}:" in cut.stderr
    assert len(read_sorted_documents(tmp_path / "b")) > 20
    with pytest.raises(VocabkitError, match="/cut:"):
        read_sorted_documents(tmp_path / "cut")


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "empty"),
        (b"...", "1 "),
        (bytes(99), "binary"),
        (b"<html><p>Hi</p></html>", "<html>"),
    ],
)
def test_split_without_text_raises_and_writes_nothing(content, reason, tmp_path):
    (tmp_path / "input").write_bytes(content)
    with pytest.raises(VocabkitError, match=f"input: .*{reason}"):
        split(tmp_path / "input", tmp_path / "out", FAST)
    assert not (tmp_path / "out").exists()


def test_force_does_not_replace_input(archive, tmp_path):
    split(archive, tmp_path / "out", FAST)
    with pytest.raises(VocabkitError, match="/out:"):
        split(tmp_path / "out", tmp_path / "out", FAST, force=True)


def test_split_keeps_best_duplicate(run_split, make_article):
    pmid = '<article-id pub-id-type="pmid">55</article-id>'
    doi = '<article-id pub-id-type="doi">10.1/meeting</article-id>'
    files = {
        "abstract": b"<MedlineCitation><PMID>55</PMID><ArticleTitle>Short.</ArticleTitle></MedlineCitation>",
        "first": make_article("<p>Full.</p>", 1, pmid + doi),
        "same id": make_article("<p>Revised.</p>", "PMC1"),
        "same text": b"Full.",
        "same meeting": make_article("<p>Other.</p>", 2, doi),
    }
    corpus = run_split(files)
    assert (corpus.sentences, corpus.result.duplicates) == (["Full.", "Other."], 3)


def test_split_filters_by_license_and_id(run_split, make_article, tmp_path):
    def make_licensed_article(number, terms):
        link = f'<license xlink:href="http://creativecommons.org/licenses/{terms}/"/>'
        ids = f'<article-id pub-id-type="pmid">{number}00</article-id>'
        ids += f'<article-id pub-id-type="doi">10.1/X{number}</article-id>'
        return make_article(f"<p>Text {number}.</p>", number, f"{ids}<permissions>{link}</permissions>")

    files = {
        str(n): make_licensed_article(n, terms)
        for n, terms in enumerate(["by/2.0", "by-nc/4.0", "by/4.0", "by/4.0"], 1)
    }
    entries = run_split(files, licences=("cc by",)).entries
    assert [(entry.id, entry.licence) for entry in entries[:2]] == [
        ("PMC1", "CC-BY-2.0"),
        ("PMC3", "CC-BY-4.0"),
    ]
    (tmp_path / "ids.csv").write_text(
        'id,note\r\n"pmc1",a\r\n\r\nPMID: 200\r\nhttps://doi.org/10.1/x3\r\n', "utf-16"
    )
    corpus = run_split(files | {"copy": b"Text 1."}, exclude=str(tmp_path / "ids.csv"))
    assert (corpus.sentences, corpus.result.excluded) == (["Text 4."], 3)


def test_sample_selects_whole_documents_by_seed(run_split, archive):
    whole = run_split(archive).documents
    first, repeated, other = (run_split(archive, sample=102, seed=seed).documents for seed in (1, 1, 2))
    assert first == repeated != other
    assert len(first) == 20
    assert all(document in whole for document in first)
    assert len(run_split(archive, sample=1).documents) == 1
    assert run_split(archive, sample=10**6).documents == whole


def test_validation_part_is_independent_of_input_order(run_split, make_articles):
    files = make_articles(40)
    forward = run_split(files, validation_share=0.1)
    backward = run_split(dict(reversed(files.items())), validation_share=0.1)
    assert 1 <= len(forward.validation_documents) <= 10
    assert len(run_split(files, validation_share=1e-9).validation_documents) == 1
    assert forward.validation_documents == backward.validation_documents[::-1]
    assert len(set(map(tuple, forward.documents))) == len(forward.documents) == 40


@pytest.mark.slow
def test_output_is_independent_of_worker_count(archive, tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "BATCH_CHARACTERS", 3000)
    monkeypatch.setattr(shard_writer, "MIN_SHARD_CHARACTERS", 2000)
    for workers in (1, 3):
        split(archive, tmp_path / str(workers), FAST, workers=workers)
    assert read_directory(tmp_path / "1") == read_directory(tmp_path / "3")
    assert len(list((tmp_path / "1").glob("train-*.txt.gz"))) > 3


# A script with no `__main__` guard, as users write them.
SPLIT_SCRIPT = """
import sys
from vocabkit.corpus import SplitSettings, chunks, shard_writer, split
chunks.BATCH_CHARACTERS, shard_writer.MIN_SHARD_CHARACTERS = 3000, 2000
split(*sys.argv[1:], SplitSettings(splitter="fast", sample=250), workers=2)
"""
# Loaded by the main process and by each worker: kills the run before it renames a file to KILL_AT_FILE.
SITECUSTOMIZE = """
import os, signal, sys
main_pid = int(os.environ.setdefault("MAIN_PID", str(os.getpid())))
def kill(event, arguments):
    if event == "os.rename" and os.path.basename(arguments[1]) == os.environ["KILL_AT_FILE"]:
        os.kill(main_pid, signal.SIGKILL)
        os._exit(1)
sys.addaudithook(kill)
"""


@pytest.mark.slow
def test_killed_split_resumes_to_identical_output(archive, tmp_path):
    (tmp_path / "script.py").write_text(SPLIT_SCRIPT)
    (tmp_path / "sitecustomize.py").write_text(SITECUSTOMIZE)

    def run(output, kill_at_file):
        command = [sys.executable, tmp_path / "script.py", archive, output]
        python_path = os.pathsep.join([str(tmp_path), *sys.path])
        environment = os.environ | {"PYTHONPATH": python_path, "KILL_AT_FILE": kill_at_file}
        # Capturing waits for the workers too, which must end with their parent.
        return subprocess.run(command, capture_output=True, timeout=300, env=environment).returncode

    assert run(tmp_path / "whole", "") == 0
    output, previous_times = tmp_path / "killed", {}
    for kill_at_file in ("00000008.chunk", "train-00002.txt.gz", "manifest.json"):
        assert run(output, kill_at_file) == -signal.SIGKILL
        with pytest.raises(VocabkitError, match="/killed:"):
            read_sorted_documents(output)
        chunk_times = {path: path.stat().st_mtime_ns for path in output.glob(".chunks/0*.chunk")}
        assert chunk_times and previous_times.items() <= chunk_times.items()
        previous_times = chunk_times
    assert run(output, "") == 0
    assert read_directory(output) == read_directory(tmp_path / "whole")


@pytest.mark.parametrize(
    ("shards", "uses_one_directory"), [(["0/3", "1/3", "2/3"], True), (["1/2", "2/2"], False)]
)
@pytest.mark.slow
def test_open_corpus_combines_parts(shards, uses_one_directory, archive, make_tar, make_articles, tmp_path):
    (tmp_path / "overlapping").write_bytes(make_tar(make_articles(71)))
    inputs, parts = [archive, tmp_path / "overlapping"], tmp_path / "parts"
    for number, shard in enumerate(shards):
        if number:
            with pytest.raises(VocabkitError, match=f"--shard .*{shard}"):
                read_sorted_documents(parts)
        split(
            inputs,
            parts if uses_one_directory else parts / str(number),
            SplitSettings(splitter="fast", shard=shard),
        )
    assert len(read_sorted_documents(parts)) == 71
    assert read_sorted_documents(parts) == read_sorted_documents(inputs)
    with open_corpus(parts) as divided, open_corpus(inputs) as whole:
        assert sorted(divided.documents("validation")) == sorted(whole.documents("validation")) != []
    if not uses_one_directory:
        assert read_sorted_documents([parts / "1", parts / "0"]) == read_sorted_documents(inputs)


def test_split_rejects_other_part_count(archive, tmp_path):
    split(archive, tmp_path / "out", SplitSettings(splitter="fast", shard="0/2"))
    with pytest.raises(VocabkitError, match=r"/out: .* 3 parts"):
        split(archive, tmp_path / "out", SplitSettings(splitter="fast", shard="0/3"))
    with pytest.raises(VocabkitError, match="shard '3/2'"):
        SplitSettings(shard="3/2")


@pytest.mark.slow
def test_fingerprint_depends_only_on_text(archive, tmp_path, capsys):
    def get_fingerprint(source):
        with open_corpus(source) as corpus:
            return corpus.fingerprint

    split(archive, tmp_path / "out", FAST)
    split(archive, tmp_path / "less", SplitSettings(splitter="fast", sample=100))
    assert get_fingerprint(tmp_path / "out") == get_fingerprint(shutil.copy(archive, tmp_path / "renamed"))
    assert "renamed:" in capsys.readouterr().err
    assert get_fingerprint(tmp_path / "out") != get_fingerprint(tmp_path / "less")


def test_stored_corpus_splits_again_and_reports_missing_shard(run_split, archive, tmp_path):
    split(archive, tmp_path / "out", FAST)
    assert sorted(run_split(tmp_path / "out").documents) == read_sorted_documents(tmp_path / "out")
    os.remove(tmp_path / "out" / "train-00000.txt.gz")
    with pytest.raises(VocabkitError, match=r"train-00000\.txt\.gz:"):
        read_sorted_documents(tmp_path / "out")


def test_split_reads_real_pmc_package(run_split, shared_data):
    corpus = run_split(shared_data / "pmc" / "oa_biology_xml.tar.gz")
    assert [entry.id for entry in corpus.entries][:2] == ["PMC1790863", "PMC2329613"]
    assert [entry.sentences for entry in corpus.entries] == list(map(len, corpus.documents))
    assert corpus.sentences[0] == "Quantifying Organismal Complexity using a Population Genetic Approach"


@pytest.mark.parametrize(
    "ids", ["1\n", "Left out, for now\n1\n", "age;ID\n2;1\n3;9\n", "case_id,age\n1,2\n", "7, 1\n8, 9\n"]
)
def test_exclude_reads_only_id_columns(ids, run_split, tmp_path):
    (tmp_path / "ids").write_text(ids)
    rows = b"id,text\n1,One.\n2,Two.\n3,Three.\n"
    assert run_split(rows, exclude=str(tmp_path / "ids")).sentences == ["Two.", "Three."]
    (tmp_path / "ids").write_text("patient,age\n1,2\n")
    with pytest.raises(VocabkitError, match="/ids:"):
        run_split(rows, exclude=str(tmp_path / "ids"))


@pytest.mark.parametrize("shard", [None, "0/1"])
def test_force_keeps_previous_corpus_on_failure(shard, archive, tmp_path):
    settings, output = SplitSettings(splitter="fast", shard=shard), tmp_path / "out"
    split(archive, output, settings)
    before = read_directory(output)
    (tmp_path / "new.txt").write_text("...")
    with pytest.raises(VocabkitError, match=r"new\.txt:"):
        split(tmp_path / "new.txt", output, settings, force=True)
    assert read_directory(output) == before
    (tmp_path / "new.txt").write_text("New.")
    split(tmp_path / "new.txt", output, settings, force=True)
    assert read_sorted_documents(output) == [["New."]]
    assert len(list(output.rglob("*.txt.gz"))) == len(list(output.glob("*.txt.gz"))) == 1


def test_split_walks_deep_directory_with_link_cycle(run_split, tmp_path):
    deepest = tmp_path / "deep"
    for _ in range(600):
        (deepest := deepest / "d").mkdir(parents=True)
    (deepest / "note.txt").write_text("Found.")
    (deepest / "up").symlink_to(tmp_path / "deep")
    corpus = run_split(tmp_path / "deep")
    assert (corpus.sentences, corpus.result.duplicates) == (["Found."], 0)


def downgrade_manifest(directory):
    manifest = json.loads((directory / "manifest.json").read_text())
    del manifest["results"]["cleaning"], manifest["settings"]["language"]
    (directory / "manifest.json").write_text(json.dumps(manifest))


def test_split_rebuilds_chunks_of_older_cleaning(archive, tmp_path, capsys):
    output = tmp_path / "out"
    split(archive, output, FAST)
    whole = read_directory(output)
    (output / "manifest.json").unlink()
    (output / ".chunks").mkdir()
    (output / ".chunks" / "00000000.chunk").write_bytes(msgspec.msgpack.encode(chunks.Chunk()))
    (output / "train-00007.txt.gz").touch()
    split(archive, output, FAST)
    assert read_directory(output) == whole
    assert f"{output}:" in capsys.readouterr().err


@pytest.mark.slow
def test_parts_of_different_cleaning_are_not_mixed(archive, tmp_path, capsys):
    def run(part):
        return split(archive, tmp_path / "out", SplitSettings(splitter="fast", shard=f"{part}/2")).cleaning

    for part in (0, 1):
        run(part)
    downgrade_manifest(tmp_path / "out" / "part-0-of-2")
    with pytest.raises(VocabkitError, match=r"part-0-of-2: .* --shard 0/2"):
        read_sorted_documents(tmp_path / "out")
    assert run(0) == CLEANING_VERSION and "part-0-of-2:" in capsys.readouterr().err
    assert len(read_sorted_documents(tmp_path / "out")) == 60
    for part in (0, 1):
        downgrade_manifest(tmp_path / "out" / f"part-{part}-of-2")
    assert run(0) == 1 and len(read_sorted_documents(tmp_path / "out")) == 60


@pytest.mark.slow
def test_main_process_leaves_spacy_to_workers(archive, tmp_path):
    script = (
        "import sys\nfrom vocabkit.corpus import SplitSettings, chunks, split\n"
        "assert not {'lxml', 'chardet', 'vocabkit.io.tables'} & sys.modules.keys()\n"
        "chunks.BATCH_CHARACTERS = 20_000\n"
        "split(*sys.argv[1:], SplitSettings(splitter='scispacy'), workers=2)\n"
        "assert 'spacy' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, archive, tmp_path / "out"], check=True, timeout=300)
    manifest = json.loads((tmp_path / "out" / "manifest.json").read_text())
    assert manifest["results"]["documents"] == 60
    assert {"spacy", "scispacy"} <= manifest["versions"].keys()


def test_open_corpus_decodes_raw_input_with_encoding(tmp_path):
    (tmp_path / "note.txt").write_bytes("Take 5 µg.".encode("mac_roman"))
    with open_corpus(tmp_path / "note.txt", encoding="mac_roman") as corpus:
        assert list(corpus.documents()) == [["Take 5 µg."]]
