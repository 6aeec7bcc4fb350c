import gzip
import json
import re
import subprocess
import sys

import click
import msgspec
import pytest
from click.testing import CliRunner

from vocabkit.cli.common import encoding_option
from vocabkit.cli.glossary import glossary_options
from vocabkit.errors import VocabkitError
from vocabkit.terminology import (
    Concept,
    Terminology,
    load_terminology,
    read_terminology,
    save_terminology,
    write_glossary,
)

CONCEPTS = (
    Concept("MESH:D900001", "gout, acute", ("NA", "a|b", "-itis", 'hot "toe"'), ("One.", "Two | three.")),
    Concept("C9000001", "flu", ("FL", "grippe"), abbreviations=("FL",), lay=("grippe",), parents=("250",)),
    Concept("250", "diabetes", other_ids=("OMIM:990001",), xrefs=("ICD10CM:E99.1", "MSH:D900001", "X:7")),
    Concept("250.0", "plain diabetes", other_ids=("OMIM:990001",), types=("T047",), sources=("ICD9CM",)),
    Concept("NCBIGene:9606", "zorb kinase"),
    Concept("NCBITaxon:9606", "zorb"),
)


@pytest.mark.parametrize(
    ("query", "ids"),
    [
        (" d900001", ["MESH:D900001"]),
        ("MSH:D900001", ["MESH:D900001"]),
        ("http://id.nlm.nih.gov/mesh/D900001", ["MESH:D900001"]),
        ("UMLS:C9000001", ["C9000001"]),
        ("250", ["250"]),
        ("250.0", ["250.0"]),
        ("250.00", []),
        ("2500", []),
        ("990001", ["250", "250.0"]),
        ("HP:990001", []),
        ("E991", ["250"]),
        ("X:7", ["250"]),
        ("7", []),
        ("Gene:9606", ["NCBIGene:9606"]),
        ("9606", []),
        ("", []),
    ],
)
def test_resolve_accepts_id_variants(query, ids):
    assert [concept.id for concept in Terminology(CONCEPTS).resolve(query)] == ids


def test_fingerprint_matches_stored_jobs():
    gout = Concept("X:1", "gout", ("podagra",), ("A sore joint.",), ("arthritis",), parents=("X:2",))
    assert Terminology([gout]).fingerprint == "888f7ecbebb581c9"


def test_save_and_load_round_trip(tmp_path):
    saved = Terminology(CONCEPTS, ["OBO"], {"retired names": 2})
    save_terminology(saved, tmp_path / "t")
    loaded = load_terminology(tmp_path / "t")
    assert (loaded.concepts, loaded.format_summary()) == (CONCEPTS, saved.format_summary())
    for content, expected in [
        ((tmp_path / "t").read_bytes()[:-9], "/t: "),
        (msgspec.msgpack.encode({"format_version": 2}), "version 2"),
    ]:
        (tmp_path / "t").write_bytes(content)
        with pytest.raises(VocabkitError, match=expected):
            load_terminology(tmp_path / "t")


def test_load_preserves_version_1_field_order(tmp_path):
    row = ["1", "a", ["b", "c"], ["d"], ["e"], "F", ["b"], ["c"], ["2"], ["G:3"], ["4"], ["h"], ["I"]]
    stored = {"format_version": 1, "formats": [], "left_out": {}, "concepts": [row]}
    (tmp_path / "t").write_bytes(msgspec.msgpack.encode(stored))
    [concept] = load_terminology(tmp_path / "t").concepts
    assert (concept.kinds, concept.namespace) == (("preferred", "abbreviation", "lay"), "F")
    assert concept.other_ids + concept.xrefs + concept.parents + concept.types == ("2", "G:3", "4", "h")


@pytest.mark.parametrize("name", ["g.tsv", "g.csv", "g.jsonl"])
def test_write_glossary_round_trip(tmp_path, name):
    write_glossary(Terminology(CONCEPTS), tmp_path / name)
    assert read_terminology(tmp_path / name).concepts == CONCEPTS


def test_command_prints_summary_and_writes_table(tmp_path, run_cli):
    source, output = tmp_path / "g.csv", tmp_path / "out.tsv"
    source.write_text("code,Dx,Said,category\nM10,gout,hot toe,joint\nJ11,flu,grippe,lung\n")
    assert "Said=?" in run_cli("glossary", source, code=1).output
    options = ("--column", "Said=lay", "--semantic-type", "joint")
    stdout = run_cli("glossary", source, *options, "-o", output).output
    assert "gout | hot toe" in stdout and "1 concept of other types" in stdout
    rows = [line.split("\t")[:3] for line in output.read_text().splitlines()]
    assert rows == [["id", "term", "kind"], ["M10", "gout", "preferred"], ["M10", "hot toe", "lay"]]
    assert json.loads(run_cli("glossary", output, "--json").stdout)["counts"]["names"] == 2
    assert "--force" in run_cli("glossary", source, *options, "-o", output, code=1).output
    assert str(source) in run_cli("glossary", source, *options, "-o", source, "--force", code=1).output
    assert source.read_text().startswith("code,Dx")


def test_force_does_not_overwrite_side_file(tmp_path, run_cli):
    (tmp_path / "Loinc.csv").write_text("LOINC_NUM,LONG_COMMON_NAME\n1-8,Salt\n")
    (side := tmp_path / "MapTo.csv").write_text("LOINC,MAP_TO\n")
    run_cli("glossary", tmp_path / "Loinc.csv", "-o", side, "--force", code=1)
    assert side.read_text() == "LOINC,MAP_TO\n"


def test_import_loads_no_heavy_library():
    code = "import sys, vocabkit.cli.glossary; assert not {'torch', 'numpy', 'spacy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.slow
def test_real_files_match_independent_parser(shared_data):
    def read_lines(name):
        text = gzip.decompress((shared_data / "glossaries" / name).read_bytes()).decode()
        return [line for line in text.split("\n") if not line.startswith("#")]

    def assert_names(name, pairs):
        terminology = read_terminology(shared_data / "glossaries" / name)
        read = {(concept.id, text) for concept in terminology.concepts for text in concept.names}
        assert read == {(key, " ".join(text.split())) for key, text in pairs if text}
        return terminology

    rows = [line.split("||") for line in read_lines("medic_06Jul2012.txt.gz") if line]
    assert_names(
        "medic_06Jul2012.txt.gz", [(ids.split("|")[0], n) for ids, names in rows for n in names.split("|")]
    )
    rows = [line.split("\t") for line in read_lines("ctd_diseases_2017.tsv.gz") if line]
    ctd = assert_names(
        "ctd_diseases_2017.tsv.gz", [(row[1], n) for row in rows for n in [row[0], *row[7].split("|")]]
    )
    assert ctd.count_contents()["parents"] == sum(row[4].count(":") for row in rows)
    assert ctd.count_contents()["definitions"] == sum(bool(row[3]) for row in rows)
    assert_names(
        "mesh_half.tsv.gz", [line.split("\t") for line in read_lines("mesh_half.tsv.gz")[1:] if line]
    )
    stanzas = "\n".join(read_lines("hpo_half.obo.gz")).split("\n\n")
    current = [
        stanza for stanza in stanzas if stanza.startswith("[Term]") and "is_obsolete: true" not in stanza
    ]
    name = re.compile(r'^name: (.*)|^synonym: "(.*)" EXACT (?!obsolete)', re.M)
    pairs = [(s.split()[2], "".join(groups).replace("\\", "")) for s in current for groups in name.findall(s)]
    hpo = assert_names("hpo_half.obo.gz", pairs)
    assert hpo.count_contents()["parents"] == sum(stanza.count("\nis_a:") for stanza in current)
    assert hpo.count_contents()["definitions"] == sum("\ndef:" in stanza for stanza in current)


def test_commands_read_glossary_with_encoding(tmp_path, run_cli):
    @click.command()
    @glossary_options("The glossary.")
    @encoding_option
    def print_terms(glossary, encoding):
        click.echo(glossary.terms())

    path = tmp_path / "terms.txt"
    path.write_bytes("Ménière\n".encode("mac_roman"))
    result = CliRunner().invoke(print_terms, ["--glossary", str(path), "--encoding", "mac_roman"])
    assert "Ménière" in result.stdout
    assert "Ménière" in run_cli("glossary", path, "--encoding", "mac_roman").stdout
