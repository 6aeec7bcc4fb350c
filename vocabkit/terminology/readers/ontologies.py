"""Ontologies: OBO 1.0 to 1.4, OBO Graphs JSON, and OWL classes and SKOS concepts in RDF/XML.

The three readers fill one `_Term` type. The annotations are those of the OBO Foundry, EFO and NCIt.

OBO is parsed here, because obonet leaves synonyms and definitions unparsed, and fastobo rejects the small
grammar violations of hand-edited files, such as a missing final newline.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple
from urllib.parse import urljoin

import msgspec

from vocabkit.io.tables import TableError
from vocabkit.terminology.collector import RETIRED_NAMES, ConceptCollector
from vocabkit.terminology.concepts import Concept
from vocabkit.terminology.ids import compact_iri, split_id
from vocabkit.terminology.readers.files import GlossaryFile
from vocabkit.terminology.readers.markup import strip_html_tags

_SCOPES = ("EXACT", "BROAD", "NARROW", "RELATED")
_SCOPES_BY_PROPERTY = {f"has{scope.title()}Synonym": scope for scope in _SCOPES}
# Each ontology declares its own synonym types; the OMO ids are the shared ones.
_RETIRED = re.compile(r"deprecated|obsolete|discarded|dubious|exclude", re.I)
_ABBREVIATION = re.compile(r"abbrev|acronym|OMO[:_]00030(?:00|12)", re.I)
_LAY = re.compile(r"layperson|\blay\b|OMO[:_]0003003", re.I)
# ChEBI gives these synonym types the scope RELATED, although they name the same substance.
_DRUG_NAME = re.compile(r"\b(?:INN|USAN|(?:brand|trade|generic|IUPAC|nonproprietary)[ _-]?name)\b", re.I)

_OBO_START = re.compile(r"^[ \t]*(?:format-version:|\[Term\])", re.M | re.I)
# ChEBI leaves quotes unescaped, so the closing one is the first with only a scope and a type after it.
_QUOTED_VALUE = re.compile(
    rf'"((?:[^\\]|\\.)*?)"((?:{"|".join(_SCOPES)})?(?:\s++[^\s"\[{{!]++)*+)\s*+(?:[\[{{!]|$)'
)
_UNQUOTED_VALUE = re.compile(r"(?:[^\\\s]|\\.|\s(?!!|\{[^{}=]*=))*+")  # up to a comment or to {key=value}
_OBO_FIELDS = {"alt_id": "other_ids", "is_a": "parents", "replaced_by": "successors", "namespace": "types"}
_OBO_FIELDS |= dict.fromkeys(("xref", "xref_analog"), "xrefs")

# OBO's mapping to OWL gives synonym types and subsets such IRIs.
_ANNOTATION_IRI = re.compile(r"/(?:obo/[^#]+|oboInOwl)#")

_RDF = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}"
_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"
_OWL_CLASSES = {"Class", "DeprecatedClass", "Concept"}
_NODE_TAGS = ("{*}Class", "{*}DeprecatedClass", "{*}Concept", "{*}NamedIndividual", f"{_RDF}Description")
_PREFERRED_LABELS = ("prefLabel", "P108")
_OWL_SCOPES = {
    **_SCOPES_BY_PROPERTY,
    **dict.fromkeys(("altLabel", "alternative_term", "IAO_0000118", "P90"), "EXACT"),
    "hasSynonym": "RELATED",
}
_OWL_DEFINITIONS = ("IAO_0000115", "definition", "P97")
_AXIOM_SYNONYM_TYPES = {("deprecated", "true"): "deprecated", ("P383", "AB"): "abbreviation"}
_OWL_FIELDS = {
    **dict.fromkeys(("subClassOf", "broader"), "parents"),
    **dict.fromkeys(("hasAlternativeId", "notation"), "other_ids"),
    **dict.fromkeys(("hasDbXref", "exactMatch", "cui", "P207"), "xrefs"),
    **dict.fromkeys(("hasOBONamespace", "tui", "P106"), "types"),
    **dict.fromkeys(("IAO_0100001", "isReplacedBy"), "successors"),
}


class _Synonym(NamedTuple):
    """A synonym, with one of `_SCOPES`, and the id and label of its synonym type."""

    text: str
    scope: str
    type: str = ""


@dataclass
class _Term:
    """A class of an ontology, with its values as the file writes them."""

    id: str = ""
    labels: list[str] = field(default_factory=list)
    synonyms: list[_Synonym] = field(default_factory=list)
    definitions: list[str] = field(default_factory=list)
    other_ids: list[str] = field(default_factory=list)
    xrefs: list[str] = field(default_factory=list)
    parents: list[str] = field(default_factory=list)
    types: list[str] = field(default_factory=list)
    successors: list[str] = field(default_factory=list)
    is_obsolete: bool = False

    def to_parts(self, collector: ConceptCollector) -> Iterator[Concept]:
        """Yield the term as a concept part, unless it has no id and no label. Retire it if it is obsolete."""
        name, *labels = map(strip_html_tags, self.labels or [""])
        concept_id = compact_iri(self.id) or name
        if not concept_id:
            return
        if self.is_obsolete or name.lower().startswith(("obsolete ", "obsolete_", "obsolete: ")):
            collector.retire_concept(concept_id)
        collector.add_successors(concept_id, map(compact_iri, self.successors))
        exact, related = [], []
        for text, scope, synonym_type in self.synonyms:
            if _RETIRED.search(synonym_type):
                continue
            if scope == "EXACT" or (scope == "RELATED" and _DRUG_NAME.search(synonym_type)):
                exact.append((strip_html_tags(text), synonym_type))
            else:
                related.append(strip_html_tags(text))
        collector.left_out[RETIRED_NAMES] += len(self.synonyms) - len(exact) - len(related)
        yield Concept(
            concept_id,
            name,
            (*labels, *(text for text, _ in exact)),
            tuple(map(strip_html_tags, self.definitions)),
            tuple(related),
            abbreviations=tuple(text for text, synonym_type in exact if _ABBREVIATION.search(synonym_type)),
            lay=tuple(text for text, synonym_type in exact if _LAY.search(synonym_type)),
            other_ids=tuple(map(compact_iri, self.other_ids)),
            xrefs=tuple(map(compact_iri, self.xrefs)),
            parents=tuple(map(compact_iri, self.parents)),
            types=tuple(self.types),
        )


def is_obo(file: GlossaryFile) -> bool:
    """Return whether `file` has an OBO header or a term stanza."""
    return bool(_OBO_START.search(file.head))


def read_obo(files: Sequence[GlossaryFile], collector: ConceptCollector) -> Iterator[Concept]:
    """Read the term stanzas of an OBO file."""
    [file] = files
    term: _Term | None = None
    synonym_types: dict[str, tuple[str, str]] = {}  # the label and the default scope, by id
    for line_number, line in enumerate(map(str.strip, chain(file.iter_lines(), ["[End]"])), 1):
        if line.startswith("["):
            if term:
                yield from term.to_parts(collector)
            term = _Term() if line.lower().startswith("[term]") else None
            continue
        tag, _, value = line.partition(":")
        tag, value = tag.strip().lower(), value.strip()
        if tag == "synonymtypedef" and (match := re.match(r'(\S+)\s+"([^"]*)"\s*([A-Z]*)', value)):
            synonym_types[match[1]] = match[2], match[3]
        elif not term or not value or line.startswith("!"):
            continue
        elif tag == "id":
            term.id = _parse_obo_value(value)
        elif tag == "name":
            term.labels.append(_parse_obo_value(value))
        elif tag in _OBO_FIELDS:
            getattr(term, _OBO_FIELDS[tag]).extend(_parse_obo_value(value).split()[:1])
        elif tag == "is_obsolete":
            term.is_obsolete = value.lower().startswith("true")
        elif tag == "def" or tag.endswith("synonym"):
            match = _QUOTED_VALUE.match(value)
            if not match:
                raise TableError(str(file), line_number, f"the text after `{tag}:` must be in quotes")
            if tag == "def":
                term.definitions.append(_unescape_obo(match[1]))
            else:
                term.synonyms.append(_parse_obo_synonym(tag, match[1], match[2].split(), synonym_types))


def _parse_obo_synonym(
    tag: str, text: str, qualifiers: Sequence[str], synonym_types: dict[str, tuple[str, str]]
) -> _Synonym:
    type_id = next((qualifier for qualifier in qualifiers if qualifier.upper() not in _SCOPES), "")
    type_label, default_scope = synonym_types.get(type_id, ("", ""))
    tag_scope = tag.upper().removesuffix("_SYNONYM")  # OBO 1.0 has tags such as `exact_synonym`
    candidates = (*map(str.upper, qualifiers), tag_scope, default_scope)
    scope = next((candidate for candidate in candidates if candidate in _SCOPES), "RELATED")
    return _Synonym(_unescape_obo(text), scope, f"{type_id} {type_label}")


def _parse_obo_value(value: str) -> str:
    return _unescape_obo(next(_UNQUOTED_VALUE.finditer(value))[0]).strip()


def _unescape_obo(text: str) -> str:
    return re.sub(r"\\(.)", lambda escape: " " if escape[1] in "ntW" else escape[1], text)


class _Value(msgspec.Struct, rename="camel"):
    val: str = ""
    pred: str = ""
    synonym_type: str = ""


class _Meta(msgspec.Struct, rename="camel"):
    definition: _Value | None = None
    synonyms: list[_Value] = []
    xrefs: list[_Value] = []
    basic_property_values: list[_Value] = []
    subsets: list[str] = []
    deprecated: bool = False


class _Node(msgspec.Struct):
    id: str
    lbl: str | None = None
    type: str | None = None
    meta: _Meta | None = None


class _Edge(msgspec.Struct):
    sub: str
    pred: str
    obj: str

    @property
    def is_subclass(self) -> bool:
        return self.pred == "is_a" or self.pred.endswith("subClassOf")


class _Graph(msgspec.Struct):
    nodes: list[_Node] = []
    edges: list[_Edge] = []


class _Document(msgspec.Struct):
    graphs: list[_Graph]


def is_obographs(file: GlossaryFile) -> bool:
    """Return whether `file` is a JSON object with a list of graphs."""
    return file.head.lstrip().startswith("{") and bool(re.search(r'"graphs"\s*:\s*\[', file.head))


def read_obographs(files: Sequence[GlossaryFile], collector: ConceptCollector) -> Iterator[Concept]:
    """Read the classes and the subclass edges of every graph."""
    for graph in files[0].read_json(_Document).graphs:
        labels = {node.id: node.lbl or "" for node in graph.nodes if node.type != "CLASS"}
        for node in _select_classes(graph):
            yield from _parse_node(node, node.meta or _Meta(), labels).to_parts(collector)
        for edge in graph.edges:
            if edge.is_subclass:
                yield Concept(compact_iri(edge.sub), "", parents=(compact_iri(edge.obj),))


def _select_classes(graph: _Graph) -> Iterator[_Node]:
    """A node's `type` is optional: ROBOT omits it for synonym types and subsets, and other writers always."""
    annotation_ids = {edge.sub for edge in graph.edges if edge.pred.endswith("subPropertyOf")}
    for meta in (node.meta for node in graph.nodes if node.meta):
        annotation_ids.update(meta.subsets, (synonym.synonym_type for synonym in meta.synonyms))
    hierarchy_ids = {node_id for edge in graph.edges if edge.is_subclass for node_id in (edge.sub, edge.obj)}
    class_prefixes = {split_id(node.id)[0] for node in graph.nodes if node.type == "CLASS"}
    for node in graph.nodes:
        if node.type:
            is_class = node.type == "CLASS"
        elif node.id in annotation_ids or _ANNOTATION_IRI.search(node.id):
            is_class = node.id in hierarchy_ids
        else:
            is_class = (
                not class_prefixes or node.id in hierarchy_ids or split_id(node.id)[0] in class_prefixes
            )
        if is_class:
            yield node


def _parse_node(node: _Node, meta: _Meta, type_labels: Mapping[str, str]) -> _Term:
    def get_values(*properties: str) -> list[str]:
        return [value.val for value in meta.basic_property_values if value.pred.endswith(properties)]

    return _Term(
        node.id,
        labels=[node.lbl or ""],
        synonyms=[
            _Synonym(
                synonym.val,
                _SCOPES_BY_PROPERTY.get(re.split("[#:]", synonym.pred)[-1], "RELATED"),
                f"{synonym.synonym_type} {type_labels.get(synonym.synonym_type, '')}",
            )
            for synonym in meta.synonyms
        ],
        definitions=[meta.definition.val] if meta.definition else [],
        other_ids=get_values("hasAlternativeId"),
        xrefs=[xref.val for xref in meta.xrefs],
        types=get_values("hasOBONamespace"),
        successors=get_values("IAO_0100001", "IAO:0100001"),
        is_obsolete=meta.deprecated,
    )


def is_owl(file: GlossaryFile) -> bool:
    """Return whether `file` is RDF/XML."""
    return file.xml_root == "RDF"


def read_owl(files: Sequence[GlossaryFile], collector: ConceptCollector) -> Iterator[Concept]:
    """Read the classes. Descriptions of a class, and axioms with its synonym types, may occur anywhere."""
    terms: dict[str, _Term] = {}
    class_iris: set[str] = set()
    synonym_types: dict[tuple[str, str], str] = {}  # by class IRI and synonym
    for record in files[0].iter_xml_records():
        if _get_local_name(record.tag) == "Axiom":
            synonym_types |= _parse_axiom(record)
            continue
        for node in record.iter(*_NODE_TAGS):
            iri = _get_iri(node)
            if iri and len(node):
                type_iris = map(_get_owl_value, node.iterchildren(f"{_RDF}type"))
                rdf_types = set(map(_get_local_name, (node.tag, *type_iris)))
                if rdf_types & _OWL_CLASSES:
                    class_iris.add(iri)
                term = terms.setdefault(iri, _Term(iri))
                term.is_obsolete |= "DeprecatedClass" in rdf_types
                _add_properties(term, node, collector)
            elif node is record and _get_local_name(node.tag) in _OWL_CLASSES:  # a bare declaration
                class_iris.add(iri)
    for iri, term in terms.items():
        if iri in class_iris:
            term.synonyms = [
                _Synonym(text, scope, synonym_types.get((iri, text), "")) for text, scope, _ in term.synonyms
            ]
            yield from term.to_parts(collector)


def _parse_axiom(axiom: Any) -> dict[tuple[str, str], str]:
    """Return the synonym type that `axiom` states, if any, by class IRI and synonym."""
    properties = {_get_local_name(child.tag): _get_owl_value(child) for child in axiom}
    synonym_type = "".join(_AXIOM_SYNONYM_TYPES.get(statement, "") for statement in properties.items())
    synonym_type = synonym_type or _get_local_name(properties.get("hasSynonymType", ""))
    key = properties.get("annotatedSource", ""), properties.get("annotatedTarget", "")
    return {key: synonym_type} if synonym_type else {}


def _add_properties(term: _Term, node: Any, collector: ConceptCollector) -> None:
    preferred, labels = list[str](), list[str]()
    for child in node:
        name, value = _get_local_name(child.tag), _get_owl_value(child)
        # Where translations are tagged, the text without a tag is the English original.
        language = child.get(_LANGUAGE) or "en"
        if name == "equivalentClass":  # the named classes of an intersection are parents
            term.parents += map(_get_iri, child.iterfind("*/{*}intersectionOf/*"))
        elif not value:
            continue
        elif name in (*_PREFERRED_LABELS, "label"):
            if collector.check_language(language):
                (labels if name == "label" else preferred).append(value)
        elif name in _OWL_SCOPES:
            if collector.check_language(language):
                term.synonyms.append(_Synonym(value, _OWL_SCOPES[name]))
        elif name in _OWL_DEFINITIONS and collector.filters.language.matches(language):
            term.definitions.append(value)
        elif name == "deprecated":
            term.is_obsolete |= value.lower() in ("true", "1")
        elif value.endswith("#ObsoleteClass") or (name, value) == ("P310", "Retired_Concept"):
            term.is_obsolete = True
        elif name in _OWL_FIELDS and not value.endswith("owl#Thing"):
            getattr(term, _OWL_FIELDS[name]).append(value)
    term.labels += preferred + labels


def _get_local_name(name: str) -> str:
    return re.split("[}#/]", name)[-1]


def _get_iri(node: Any, attribute: str = "about") -> str:
    fragment = node.get(f"{_RDF}ID")
    iri: str = node.get(_RDF + attribute) or (f"#{fragment}" if fragment else "")
    if not iri or ":" in iri or "://" not in (node.base or ""):
        return iri
    try:
        return str(urljoin(node.base, iri))
    except ValueError:
        return iri


def _get_owl_value(element: Any) -> str:
    """Return a property's text, or the IRI that it refers to."""
    if len(element):
        return _get_iri(element[0])
    return _get_iri(element, "resource") or (element.text or "").strip()
