import json
import random

import pytest

from vocabkit.errors import VocabkitError
from vocabkit.terminology import Concept, read_terminology

PURL = "http://purl.obolibrary.org/obo/"
TOE = Concept(
    "XO:1",
    "hot toe",
    ('2,2"-toe', "HT", "sore toe"),
    ("A toe that is hot.",),
    ("foot trouble",),
    abbreviations=("HT",),
    lay=("sore toe",),
    other_ids=("XO:8", "XO:3"),
    xrefs=("MSH:D900001",),
    parents=("XO:2",),
)
OBO = """format-version: 1.2
synonymtypedef: XO:77 "layperson term" EXACT

[Term]
id: XO:1
synonym: "2,2"-toe" EXACT IUPAC_NAME [X:1 "a source"]
synonym: "HT" EXACT OMO:0003000 []
synonym: "sore toe" XO:77 []
synonym: "foot trouble" []
synonym: "gutta" EXACT DEPRECATED []
alt_id: XO:8

[Term]
id: XO:2
name: toe

[Term]
id: XO:1
name: hot toe
def: "A toe that is hot." []
xref: MSH:D900001 "Toe, Hot" {source="X:1"}
is_a: XO:2 ! toe

[Term]
id: XO:3
name: old toe
replaced_by: XO:1
consider: XO:2

[Term]
id: XO:3
is_obsolete: true
"""
SYNONYMS = [
    ('2,2"-toe', ""),
    ("HT", "xo#ABBREVIATION"),
    ("sore toe", "OMO_0003003"),
    ("gutta", "xo#DEPRECATED"),
]
META = {
    "definition": {"val": "A toe that is hot."},
    "synonyms": [
        {"pred": "hasExactSynonym", "val": text, "synonymType": PURL + kind} for text, kind in SYNONYMS
    ]
    + [{"pred": "hasBroadSynonym", "val": "foot trouble"}],
    "xrefs": [{"val": "MSH:D900001"}],
    "basicPropertyValues": [{"pred": "http://x.org/oboInOwl#hasAlternativeId", "val": "XO:8"}],
}
RETIRED = {"deprecated": True, "basicPropertyValues": [{"pred": f"{PURL}IAO_0100001", "val": f"{PURL}XO_1"}]}
NODES = [
    {"id": f"{PURL}XO_1", "lbl": "hot toe", "type": "CLASS", "meta": META},
    {"id": f"{PURL}XO_2", "lbl": "toe", "type": "CLASS"},
    {"id": f"{PURL}XO_3", "lbl": "old toe", "type": "CLASS", "meta": RETIRED},
    {"id": f"{PURL}RO_1", "lbl": "part of", "type": "PROPERTY"},
]
EDGES = [
    {"sub": f"{PURL}XO_1", "pred": pred, "obj": f"{PURL}XO_{n}"} for pred, n in [("is_a", 2), ("RO_1", 3)]
]
AXIOMS = "".join(
    f"""<owl:Axiom><owl:annotatedSource rdf:resource="&obo;XO_1"/>
  <owl:annotatedTarget>{text}</owl:annotatedTarget>
    <o:hasSynonymType rdf:resource="&obo;{kind}"/><rdfs:label>a note</rdfs:label></owl:Axiom>"""
    for text, kind in SYNONYMS
)
OWL = f"""<?xml version="1.0"?>
<!DOCTYPE rdf:RDF [<!ENTITY obo "{PURL}">]>
<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:owl="http://www.w3.org/2002/07/owl#"
  xmlns:rdfs="http://www.w3.org/2000/01/rdf-schema#" xmlns:obo="{PURL}" xml:base="{PURL}"
  xmlns:o="http://www.geneontology.org/formats/oboInOwl#">
<owl:ObjectProperty rdf:about="&obo;RO_1"><rdfs:label>part of</rdfs:label></owl:ObjectProperty>
<rdf:Description rdf:about="&obo;RO_1"><rdfs:label>in</rdfs:label></rdf:Description>
<owl:Class rdf:about="&obo;XO_1"><!-- a comment -->
  <rdfs:label xml:lang="fr">orteil chaud</rdfs:label><rdfs:label xml:lang="en-GB">hot toe</rdfs:label>
  <rdfs:subClassOf rdf:resource="XO_2"/>
  <rdfs:subClassOf><owl:Restriction><owl:someValuesFrom rdf:resource="&obo;XO_3"/>
  </owl:Restriction></rdfs:subClassOf>
  <obo:IAO_0000115>A toe that is hot.</obo:IAO_0000115><o:hasAlternativeId>XO:8</o:hasAlternativeId>
  {"".join(f"<o:hasExactSynonym>{text}</o:hasExactSynonym>" for text, _ in SYNONYMS)}
  <o:hasNarrowSynonym>foot trouble</o:hasNarrowSynonym><o:hasDbXref>MSH:D900001</o:hasDbXref>
</owl:Class>{AXIOMS}
<owl:Class rdf:about="&obo;XO_2"/>
<rdf:Description rdf:about="&obo;XO_2"><rdfs:label>toe</rdfs:label></rdf:Description>
<owl:Class rdf:about="&obo;XO_3"><rdfs:label>old toe</rdfs:label><owl:deprecated>true</owl:deprecated>
  <obo:IAO_0100001 rdf:resource="&obo;XO_1"/></owl:Class>
</rdf:RDF>"""
FORMATS = {
    "OBO": OBO,
    "obographs JSON": json.dumps({"graphs": [{"nodes": NODES, "edges": EDGES}]}),
    "OWL": OWL,
}

DESCRIPTORS = """<?xml version="1.0"?><!DOCTYPE DescriptorRecordSet SYSTEM "absent.dtd"><DescriptorRecordSet>
<DescriptorRecord><DescriptorUI>D900001</DescriptorUI><DescriptorName><String>Hot Toe</String>
  </DescriptorName>
  <SeeRelatedList><SeeRelatedDescriptor><DescriptorReferredTo><DescriptorUI>D900009</DescriptorUI>
  <DescriptorName><String>Shoes</String></DescriptorName></DescriptorReferredTo>
  </SeeRelatedDescriptor></SeeRelatedList>
  <TreeNumberList><TreeNumber>C99.100</TreeNumber></TreeNumberList>
  <ConceptList><Concept PreferredConceptYN="Y"><ScopeNote>A toe.
  </ScopeNote><TermList><Term><String>Hot Toe</String></Term><Term LexicalTag="ABB">
  <String>HT</String></Term></TermList>
  </Concept><Concept PreferredConceptYN="N"><TermList><Term><String>Red Toe</String></Term>
  </TermList></Concept>
  </ConceptList></DescriptorRecord>
<DescriptorRecord><DescriptorUI>D900002</DescriptorUI><DescriptorName><String>Toes</String></DescriptorName>
  <TreeNumberList><TreeNumber>C99</TreeNumber></TreeNumberList></DescriptorRecord></DescriptorRecordSet>"""
SUPPLEMENTS = """<SupplementalRecordSet><SupplementalRecord>
  <SupplementalRecordUI>C900003</SupplementalRecordUI>
<SupplementalRecordName><String>Zorb toe</String></SupplementalRecordName><HeadingMappedToList>
  <HeadingMappedTo>
<DescriptorReferredTo><DescriptorUI>*D900001</DescriptorUI></DescriptorReferredTo></HeadingMappedTo>
</HeadingMappedToList></SupplementalRecord></SupplementalRecordSet>"""
ENTITY = {
    "concept_id": "C1",
    "canonical_name": "gout",
    "aliases": ["toe; hot"],
    "types": ["T047"],
    "definition": None,
}
DICTIONARIES = [
    (
        "D900001|990001||gout|podagra\nD900001||hot toe\n",
        Concept("D900001", "gout", ("podagra", "hot toe"), other_ids=("990001",)),
    ),
    (
        "# Ours\n# Fields:\n# ChemicalName,ChemicalID,CasRN,ParentIDs,TreeNumbers,MESHSynonyms\n#\n"
        '"zorb, dry",MESH:C1,1-2-3,MESH:D2,D99,a|b\n',
        Concept("MESH:C1", "zorb, dry", ("a", "b"), xrefs=("CAS:1-2-3",), parents=("MESH:D2",)),
    ),
    (json.dumps(ENTITY), Concept("C1", "gout", ("toe; hot",), types=("T047",))),
    (json.dumps([ENTITY], indent=1), Concept("C1", "gout", ("toe; hot",), types=("T047",))),
    (
        "# curie_map:\n"
        * 30
        + "subject_id\tsubject_label\tpredicate_id\tpredicate_modifier\tobject_id\tobject_label\n"
        "X:1\tgout\tskos:exactMatch\t\tY:1\tpodagra\nX:1\tgout\tskos:broadMatch\t\tY:2\tarthritis\n"
        "X:1\tgout\tskos:exactMatch\tNot\tY:3\tpseudogout\n",
        Concept("X:1", "gout", ("podagra",), xrefs=("Y:1",)),
    ),
]


def read_texts(tmp_path, *texts, **filters):
    paths = [tmp_path / str(number) for number in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text)
    return read_terminology(paths, **filters)


@pytest.mark.parametrize("name", FORMATS)
def test_ontology_syntaxes_give_same_concepts(tmp_path, name):
    ontology = read_texts(tmp_path, FORMATS[name])
    assert ontology.concepts == (TOE, Concept("XO:2", "toe"))
    assert ontology.formats == (name,)
    assert ontology.left_out["retired concepts"] == ontology.left_out["retired names"] == 1


def test_merge_accepts_id_variants(tmp_path):
    extension = '[Term]\nid: XO:2\nsynonym: "digit" EXACT []\n'
    user_table = "id,term\nXO_2,tootsy\nXO:8,red toe\nXO:3,warm toe\n2,flu\n"
    toe, hot_toe, flu = read_texts(tmp_path, extension, OBO, user_table).concepts
    assert toe.names == ("toe", "digit", "tootsy")
    assert hot_toe.names == (*TOE.names, "red toe", "warm toe")
    assert flu.id == "2"


def test_read_mesh_descriptors_and_supplements(tmp_path):
    hot_toe, toes, zorb = read_texts(tmp_path, DESCRIPTORS, SUPPLEMENTS).concepts
    assert (hot_toe.names, hot_toe.abbreviations) == (("Hot Toe", "HT", "Red Toe"), ("HT",))
    assert (hot_toe.definitions, hot_toe.parents, toes.parents) == (("A toe.",), ("D900002",), ())
    assert read_texts(tmp_path, DESCRIPTORS, SUPPLEMENTS, branches=["MESH:D900001"]).concepts == (
        hot_toe,
        zorb,
    )


@pytest.mark.parametrize(("text", "concept"), DICTIONARIES)
def test_read_dictionary_formats(tmp_path, text, concept):
    assert read_texts(tmp_path, text).concepts == (concept,)


def test_xml_rejects_external_and_exponential_entities(tmp_path):
    (tmp_path / "private").write_text("private")
    external = f'<!ENTITY e9 SYSTEM "{(tmp_path / "private").as_uri()}">'
    nested = '<!ENTITY e0 "toe">' + "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
    for entities in (external, nested):
        with pytest.raises(VocabkitError, match=r"/0: .*XML"):
            read_texts(tmp_path, OWL.replace("<!ENTITY", entities + "<!ENTITY").replace("hot toe", "&e9;"))


@pytest.mark.parametrize("text", [OWL, FORMATS["obographs JSON"], DESCRIPTORS], ids=["OWL", "JSON", "MeSH"])
def test_read_rejects_truncated_file(tmp_path, text):
    with pytest.raises(VocabkitError, match=r"/0: .*(XML|JSON)"):
        read_texts(tmp_path, text[:-30])


@pytest.mark.slow
def test_corrupt_ontology_is_read_or_raises_vocabkit_error(tmp_path):
    rng = random.Random(0)
    for text in [*FORMATS.values(), DESCRIPTORS, *(text for text, _ in DICTIONARIES)] * 25:
        characters = list(text)
        for _ in range(2):
            characters[rng.randrange(len(text))] = rng.choice(['"', "\\", "\t", "\n", ",", "[", "", "|", ":"])
        try:
            concepts = read_texts(tmp_path, "".join(characters)).concepts
        except VocabkitError as error:
            assert str(tmp_path) in str(error)
        else:
            assert all(concept.id and concept.name for concept in concepts)
