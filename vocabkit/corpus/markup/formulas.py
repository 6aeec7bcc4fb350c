r"""Render superscripts, subscripts and short formulas as one line of plain text.

Most scripts are written inline, as PubMed and most authors do: `m2`, `CO2`, `CD4+`, `10th`. Where that would
read as another number or term, a superscript gets a caret and a subscript an underscore. A formula without a
linear form, such as a matrix or a sum, gives an empty string.

>>> render_scripts(f"10{SUP}5{END} per m{SUP}2{END} of SO{SUB}4{END}{SUP}2-{END}, 2{SUP}n+1{END} times")
'10^5 per m2 of SO4^2-, 2^(n+1) times'
>>> render_tex(r"$\alpha \leq 5\times 10^{-8}$"), render_tex(r"$\int_0^1 x$")
('α ≤ 5× 10^-8', '')
"""

import re
import unicodedata

from lxml import etree

# Unicode noncharacters. A reader puts SUP or SUB before a script, and END after it.
SUP, SUB, END = "\ufdd4", "\ufdd5", "\ufdd6"

_MAX_NESTING = 4
_SCRIPT = re.compile(f"[{SUP}{SUB}]([^{SUP}{SUB}{END}]*+){END}")
_MARKERS = re.compile(f"[{SUP}{SUB}{END}]")
_BASE = re.compile(r"(?:[^\W_]+|[)\]])$")
_ORDINAL_OR_SIGN = re.compile(r"(?i)st|nd|rd|th|[oº°ª]|e|er|re|ème|[\W_]*")
_NUMBER = re.compile(r"[-−–+]? ?\d")
_FRACTIONAL = re.compile(r"[-−–]?\d+[./]\d+")
_SINGLE_TERM_SCRIPT = re.compile(r"[-−–+]?[\w.,]+[-−–+]?|\(.*\)")
_VARIABLES = frozenset("abeijknpqtxyz")  # other letters are units, or statistics such as `R2`

MAX_FORMULA_CHARACTERS = 80
_MAX_SOURCE_SIZE = 2_000  # elements of MathML, or characters of TeX

_TOKEN_TAGS = {"mi", "mn", "mo", "mtext", "ms"}
_ROW_TAGS = {"math", "mrow", "mstyle", "mpadded"}
_HIDDEN_TAGS = {"annotation", "annotation-xml", "mphantom", "none", "maligngroup", "malignmark"}
_RELATIONS = frozenset("=<>≤≥≠≈∼≃≡∈→±×")
_LARGE_OPERATORS = frozenset("∑Σ∏∫∬∮⋃⋂")
_INVISIBLE_OPERATORS = dict.fromkeys(range(0x2061, 0x2065))
_ACCENTS = {"¯": "\u0304", "‾": "\u0304", "^": "\u0302", "ˆ": "\u0302", "˙": "\u0307", ".": "\u0307"}
_ACCENTS |= {"~": "\u0303", "˜": "\u0303", "→": "\u20d7"}
_SINGLE_TERM = re.compile(r"[\w.^]+|\([^()]*\)")

_TEX_MATH = re.compile(r"\$+([^$]*)\$|\\[(\[](.*?)\\[)\]]", re.DOTALL)
_TEX_STYLE = re.compile(r"\\(?:math(?:rm|it|bf|sf|cal)|text(?:rm|it|bf)?|rm|it|bf|mbox|left|right)(?![a-z])")
_TEX_FRACTION = re.compile(r"\\[dt]?frac\s*\{([^{}]*)\}\s*\{([^{}]*)\}")
_TEX_SCRIPT = re.compile(r"([_^])\s*(?:\{([^{}]*)\}|([^\s{}\\]))")
_TEX_GROUP = re.compile(r"(?<![_^])\{([^{}]*)\}")
_TEX_COMMAND = re.compile(r"\\([A-Za-z]+|.)")
_TEX_NAMES = "times pm mp le leq ge geq ne neq approx sim cdot infty circ prime to rightarrow ll gg lt gt %"
_TEX_SYMBOLS = dict(zip(_TEX_NAMES.split(), "×±∓≤≤≥≥≠≠≈∼·∞°′→→≪≫<>%", strict=True))
_TEX_SYMBOLS |= dict.fromkeys([*",;:! ", "quad"], " ") | {name: f" {name} " for name in ("log", "ln", "exp")}


class _NoLinearFormError(Exception):
    """The formula cannot be written on one line."""


def render_scripts(text: str) -> str:
    """Replace the markers around each script in `text`."""
    for _ in range(_MAX_NESTING):
        if END not in text:
            break
        text = _SCRIPT.sub(_render_script, text)
    if SUP in text or SUB in text or END in text:  # unpaired, or nested too deeply
        text = _MARKERS.sub("", text)
    return text.replace("10 ^", "10^")


def _render_script(match: re.Match[str]) -> str:
    script, text = match[1].strip(), match.string
    before = _MARKERS.sub("", text[max(match.start() - 12, 0) : match.start()])
    after = text[match.end() : match.end() + 1]
    if match[0][0] == SUB:
        sign = "_" if before[-1:].isdigit() and script[:1].isdigit() else ""
    elif after in ("/", "⁄") and before[-1:].isdigit() and text[match.end() + 1 : match.end() + 2] == SUB:
        return f" {script}"  # a mixed fraction such as 2 1/2
    else:
        sign = "^" if _is_power(before, script, after) else ""
    if not sign:
        return f"{match[1]} " if after.isdigit() and script[-1:].isdigit() else match[1]
    bracketed = script if _SINGLE_TERM_SCRIPT.fullmatch(script) else f"({script})"
    needs_space = after.isalnum() or match[1][-1:].isspace()
    return f"{sign}{bracketed} " if needs_space else sign + bracketed


def _is_power(before: str, script: str, after: str) -> bool:
    match = _BASE.search(before)
    if not match:  # an isotope, as in `10 14C-labelled`, or a power after a line break
        return bool(re.search(r"\b10 $", before) and _NUMBER.match(script) and not after.isalpha())
    base = match[0]
    if _ORDINAL_OR_SIGN.fullmatch(script):
        return False
    if base.isdigit() or base in _VARIABLES or re.fullmatch(r"[\d.]+x10", base):
        return True
    if base[-1].isdigit() or base in ")]":
        return bool(_NUMBER.match(script)) or (base in ")]" and len(script) == 1)
    return bool(_FRACTIONAL.fullmatch(script))


def render_mathml(math: etree._Element) -> str:
    """Render presentation MathML: symbols, scripts, fractions, roots, brackets and accents."""
    try:
        return _finalize_formula(_render_element(math)) if len(math) < _MAX_SOURCE_SIZE else ""
    except _NoLinearFormError:
        return ""


def render_tex(tex: str) -> str:
    """Render TeX that has only Greek letters, common symbols, scripts and fractions, and PMC's preamble."""
    _, is_document, tex = tex.rpartition(r"\begin{document}")
    if len(tex) > _MAX_SOURCE_SIZE:
        return ""
    if match := _TEX_MATH.search(tex):
        tex = match[1] or match[2] or ""
    elif is_document:
        return ""
    tex = _TEX_COMMAND.sub(_render_tex_command, _TEX_STYLE.sub("", tex)).replace("~", " ")
    for _ in range(4):  # one level of nesting per iteration
        tex = _TEX_FRACTION.sub(lambda parts: _render_fraction(parts[1], parts[2]), tex)
        tex = _TEX_SCRIPT.sub(
            lambda part: f"{SUP if part[1] == '^' else SUB}{part[2] or part[3] or ''}{END}", tex
        )
        if "frac" not in tex:
            tex = _TEX_GROUP.sub(r"\1", tex)
    return "" if re.search(r"[\\{}&]", tex) else _finalize_formula(re.sub(f" +(?=[{SUP}{SUB}])", "", tex))


def _finalize_formula(text: str) -> str:
    text = render_scripts(" ".join(text.split()))
    return text if len(text) <= MAX_FORMULA_CHARACTERS else ""


def _render_tex_command(command: re.Match[str]) -> str:
    if sign := _TEX_SYMBOLS.get(command[1]):
        return sign
    name = command[1].removeprefix("var").removeprefix("up").replace("ambda", "amda")  # Unicode's spelling
    try:
        return unicodedata.lookup(f"GREEK {'CAPITAL' if name.istitle() else 'SMALL'} LETTER {name}")
    except KeyError:
        return command[0]


def _render_element(element: etree._Element) -> str:
    tag = str(element.tag).rpartition("}")[2]
    if tag in _TOKEN_TAGS:
        text = (element.text or "").translate(_INVISIBLE_OPERATORS)
        if tag == "mtext":
            return text
        text = text.strip()
        return f" {text} " if text in _RELATIONS or (tag == "mi" and text in ("log", "ln", "exp")) else text
    if tag in _HIDDEN_TAGS:
        return ""
    if tag == "mspace":
        return " "
    parts = [_render_element(child) for child in (list(element)[:1] if tag == "semantics" else element)]
    if tag in _ROW_TAGS or tag == "semantics":
        return "".join(parts) if parts else element.text or ""
    match tag, [part.strip() for part in parts]:
        case "msub" | "msubsup", [base, *_] if base in _LARGE_OPERATORS:
            pass
        case "msub", [base, subscript]:
            return f"{base}{SUB}{subscript}{END}"
        case "msup", [base, superscript]:
            return _render_superscript(base, superscript)
        case "msubsup", [base, subscript, superscript]:
            return _render_superscript(f"{base}{SUB}{subscript}{END}", superscript)
        case "mfrac", [numerator, denominator] if element.get("linethickness", "1").strip("0.ptxem"):
            return _render_fraction(numerator, denominator)
        case "msqrt", inner:
            return f"√{_wrap_term(''.join(inner))}"
        case "mfenced", inner:
            separator = element.get("separators", ",")[:1]
            return element.get("open", "(") + separator.join(inner) + element.get("close", ")")
        case "mover", [base, accent] if len(accent) == 1 and (
            accent in _ACCENTS or unicodedata.combining(accent)
        ):
            return base + _ACCENTS.get(accent, accent)
    raise _NoLinearFormError


def _render_superscript(base: str, superscript: str) -> str:
    return base + "°" if superscript == "∘" else f"{base}{SUP}{superscript}{END}"


def _render_fraction(numerator: str, denominator: str) -> str:
    """Spaces around the fraction keep it apart from adjacent numbers."""
    return f" {_wrap_term(numerator)}/{_wrap_term(denominator)} "


def _wrap_term(text: str) -> str:
    text = render_scripts(text.strip())
    return text if _SINGLE_TERM.fullmatch(text) else f"({text})"
