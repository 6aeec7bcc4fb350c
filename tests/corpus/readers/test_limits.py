"""Hostile input, in a process whose memory and CPU time are limited."""

import gzip
import json
import subprocess
import sys

import pytest

LIMITED_CLI_SCRIPT = """
import resource, sys
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
if sys.platform == "linux":
    resource.setrlimit(resource.RLIMIT_AS, (600 << 20, 600 << 20))
from vocabkit.cli.main import main
main()
"""


def split_with_limits(files, directory):
    """Return the exit code, the text of the corpus, and the reason for each skipped file."""
    (directory / "in").mkdir()
    for name, content in {"good.txt": b"This is kept.", **files}.items():
        (directory / "in" / name).write_bytes(content)
    arguments = ["split", directory / "in", "-o", directory / "out", "--splitter", "fast", "--workers", "1"]
    run = subprocess.run(
        [sys.executable, "-c", LIMITED_CLI_SCRIPT, *arguments], capture_output=True, text=True
    )
    assert (directory / "out" / "manifest.json").exists(), run.stderr
    text = b"".join(
        gzip.decompress(path.read_bytes()) for path in (directory / "out").glob("*.txt.gz")
    ).decode()
    skipped = map(json.loads, (directory / "out" / "skipped.jsonl").read_text().splitlines())
    reasons = {
        item["place"].removeprefix(f"{directory}/in/").split(",")[0]: item["cause"] for item in skipped
    }
    return run.returncode, text, reasons


@pytest.mark.slow
def test_split_reports_exceeded_limits(make_article, tmp_path):
    laughs = '<!ENTITY a0 "ha">' + "".join(f'<!ENTITY a{n + 1} "{f"&a{n};" * 10}">' for n in range(9))
    nested = b"Text."
    for _ in range(8):
        nested = gzip.compress(nested)
    files = {
        "laughs": make_article("<p>&a9;</p>", prolog=f"<!DOCTYPE article [{laughs}]>"),
        "repeats": make_article(
            f"<p>{'&a;' * 99_000}</p>", prolog=f'<!DOCTYPE article [<!ENTITY a "{"x" * 900}">]>'
        ),
        "deep": make_article("<p>" * 5000 + "</p>" * 5000),
        "tags": make_article("<p/>" * 1_100_000),
        "long": make_article(f"<p>{'word ' * 3_300_000}</p>"),
        "json": b'{"text": ' + b"[" * 100_000,
        "packed": nested,
    }
    code, text, reasons = split_with_limits(files, tmp_path)
    assert (code, text) == (0, "This is kept.\n\n")
    expected = {
        "laughs": "1,000",
        "repeats": "16,000,000",
        "deep": "256",
        "tags": "1,000,000",
        "long": "16,000,000",
        "json": "JSON",
        "packed": "6",
    }
    assert {name: reason for name, reason in expected.items() if reason in reasons[name]} == expected


@pytest.mark.slow
def test_split_stops_compression_bomb(tmp_path):
    bomb = gzip.compress(gzip.compress(b"a" * 10_000_000) * 1000)  # 10 GB
    code, text, reasons = split_with_limits({"bomb": bomb}, tmp_path)
    assert (code, text) == (1, "This is kept.\n\n")
    assert "200" in reasons["bomb"]


def test_xml_parser_loads_no_external_file(make_article, run_split, tmp_path):
    (tmp_path / "secret.txt").write_text("SECRET")
    (tmp_path / "secret.dtd").write_text('<!ENTITY b "SECRET">')
    declarations = (
        f'<!ENTITY a SYSTEM "{(tmp_path / "secret.txt").as_uri()}"> <!ENTITY own "inner">'
        f'<!ENTITY % more SYSTEM "{(tmp_path / "secret.dtd").as_uri()}"> %more;'
    )
    prolog = f'<!DOCTYPE article SYSTEM "{tmp_path / "secret.dtd"}" [{declarations}]>'
    assert run_split(make_article("<p>An &own;&a;&b;word.</p>", prolog=prolog)).sentences == [
        "An inner word."
    ]


@pytest.mark.slow
def test_readers_stay_linear_on_repetition(make_article, tmp_path):
    """At these sizes, quadratic time would take minutes and exceed the CPU limit."""
    units = [
        "a. ",
        "(",
        "[1, ",
        "x.1,2",
        "[**",
        ".",
        "A.",
        " ",
        "] A",
        "(a. B",
        "\n ",
        " PLAN:",
        "AB: ",
        "<sup>",
        "a\nB.",
    ]
    files = {
        f"{n}.jsonl": json.dumps({"text": "It was shown." + unit * 40_000}).encode()
        for n, unit in enumerate(units)
    }
    cited = '<xref ref-type="bibr">Li 2020</xref>'
    markup = ["(<fn/>", f"Li {cited} ", "<fig><caption/></fig>", "<sup>1</sup>", "<![CDATA[&a;]]>", "<!---->"]
    markup += ["<name>a</name>", "<tex-math>$x^{{</tex-math>"]
    files |= {f"{n}.xml": make_article(f"<p>Case {n} {unit * 20_000}</p>") for n, unit in enumerate(markup)}
    files["link.xml"] = make_article(f'<p>Link <xref ref-type="bibr">{"1, " * 40_000}x y</xref></p>')
    code, _, reasons = split_with_limits(files, tmp_path)
    assert (code, reasons) == (0, {})
