import bz2
import gzip
import io
import lzma
import random

import pytest

from vocabkit.errors import VocabkitError
from vocabkit.io import text as text_module
from vocabkit.io.text import decode_stream, open_binary, read_text

DOSE = "Sjögren’s: 5 µg at 37 °C\n"
ASCII_TEXT = "The fever fell.\n" * 10_000
COMPRESSORS = [gzip.compress, bz2.compress, lzma.compress]


@pytest.fixture
def read_content(tmp_path):
    def write_and_read(content, name="note.txt", **options):
        (tmp_path / name).write_bytes(content)
        return read_text(tmp_path / name, 1_000_000, **options)

    return write_and_read


@pytest.fixture
def short_prefix(monkeypatch):
    monkeypatch.setattr(text_module, "DETECTION_BYTES", 65_536)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
@pytest.mark.parametrize("compress", [bytes, *COMPRESSORS])
def test_unicode_is_read_silently_under_any_extension(read_content, capsys, encoding, compress):
    assert read_content(compress(DOSE.replace("\n", "\r\n").encode(encoding)), "note.gz") == DOSE
    assert not capsys.readouterr().err


@pytest.mark.parametrize("prefix", ["", ASCII_TEXT], ids=["early", "late"])
@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (DOSE, "cp1252"),
        ("It µ hurts", "cp1252"),
        ("café", "cp1252"),
        ("naïve", "cp1252"),
        ("<name>Senior-Løken Syndrome</name>", "cp1252"),
        ("Ménière's Vertigo\nSjögren-Mikulicz syndrome", "cp1252"),
        ("37 °C", "cp1252"),
        ("患者は昨日から咳が続いている。", "shift_jis"),
        ("患者は昨日から咳が続いている。", "iso2022_jp"),
        ("病人昨天开始咳嗽，没有发烧。", "gbk"),
        ("У пациента высокая температура и кашель.", "cp1251"),
    ],
)
def test_legacy_encoding_is_detected_and_logged_once(read_content, capsys, text, encoding, prefix):
    for _ in range(2):
        assert read_content((prefix + text).encode(encoding)).removeprefix(prefix) == text
    (line,) = capsys.readouterr().err.splitlines()
    assert "note.txt" in line and "--encoding" in line


@pytest.mark.parametrize("encoding", [None, "cp1252", "utf-16-le"])
def test_valid_utf8_is_never_misread(capsys, encoding):
    fragments = ['<meta charset="windows-1252">', "# coding: cp1251\n", "BM", "\x1b[0m", "\x01"]
    fragments += ["\x0c", "~{", "+AGE-", "fever ", "\n", "µ", "é", "熱", "🙂", "Ã©"]
    rng = random.Random(0)
    for _ in range(300):
        text = "".join(rng.choices(fragments, k=rng.randrange(12)))
        assert decode_stream(io.BytesIO(text.encode()), "note", encoding=encoding).read() == text
    assert not capsys.readouterr().err


@pytest.mark.parametrize("first_line", ["", "\x01", '<meta charset="windows-1252">'])
def test_utf8_after_ascii_prefix_is_read(read_content, short_prefix, first_line):
    text = first_line + ASCII_TEXT + DOSE
    assert read_content(text.encode()) == text


def test_legacy_bytes_after_prefix_require_encoding(read_content, short_prefix):
    content = (ASCII_TEXT + DOSE).encode("cp1252")
    with pytest.raises(VocabkitError, match=r"note\.txt.*Sj\\xf6gren.*--encoding"):
        read_content(content)
    assert read_content(content, encoding="cp1252").endswith(DOSE)


def test_explicit_encoding_replaces_invalid_bytes(read_content):
    content = DOSE.encode() * 3 + b"\xc2" + DOSE.encode()
    assert read_content(content, encoding="utf-8") == f"{DOSE * 3}\ufffd{DOSE}"


def test_invalid_utf8_that_fits_no_encoding_is_rejected_without_a_guess(read_content, capsys):
    with pytest.raises(VocabkitError, match=r"note\.txt.*utf-8.*\\xff.*--encoding"):
        read_content("患者は昨日から咳が続いている。".encode() * 30 + b"\xffx")
    assert not capsys.readouterr().err


def test_character_may_span_prefix_boundary(read_content, capsys, short_prefix):
    for offset in range(3):
        text = "a" * offset + "熱" * 50_000
        assert read_content(text.encode()) == text
    assert not capsys.readouterr().err


@pytest.mark.parametrize("encoding", ["mac_roman", "utf-16-le"])
def test_explicit_encoding_applies_only_to_non_utf8(read_content, capsys, encoding):
    for actual_encoding in (encoding, "utf-8", "utf-16"):
        assert read_content(DOSE.encode(actual_encoding), encoding=encoding) == DOSE
    assert not capsys.readouterr().err


@pytest.mark.parametrize("compress", [bytes, *COMPRESSORS])
def test_decode_stream_leaves_source_open(tmp_path, compress):
    (tmp_path / "note").write_bytes(compress(DOSE.encode()))
    with open_binary(tmp_path / "note") as file:
        for _ in range(2):
            file.seek(0)
            assert decode_stream(file, "note").read() == DOSE


def test_on_detect_replaces_log_message(capsys):
    detected = []
    decode_stream(io.BytesIO("Fièvre élevée".encode("cp1252")), "note", on_detect=detected.append)
    assert detected == ["Windows-1252"]
    assert not capsys.readouterr().err


@pytest.mark.parametrize("encoding", ["klingon", "base64"])
def test_unknown_encoding_is_rejected(read_content, encoding):
    with pytest.raises(VocabkitError, match=encoding):
        read_content(b"text", encoding=encoding)


@pytest.mark.parametrize("compress", COMPRESSORS)
def test_truncated_file_error_names_file(read_content, short_prefix, compress):
    with pytest.raises(VocabkitError, match=r"note\.txt"):
        read_content(compress(ASCII_TEXT.encode())[:-30])


def test_missing_or_oversized_file_is_rejected(tmp_path, read_content):
    with pytest.raises(VocabkitError, match="absent"):
        read_text(tmp_path / "absent", 10)
    with pytest.raises(VocabkitError, match=r"note\.txt.*1,000,000"):
        read_content(b"a" * 1_000_001)
