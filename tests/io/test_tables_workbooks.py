import io
import zipfile
from datetime import datetime

import openpyxl
import pytest

from vocabkit.io.tables import Column, Schema, TableError, detect_binary_format, read_table

TERMS = Schema([Column("term", fallback_aliases=["name"]), Column("code", ["id"], required=False)])
ODS_NAMESPACES = " ".join(
    f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
    for name in ("office", "style", "table", "text")
)


def create_workbook(**sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return workbook


def save_workbook(workbook):
    workbook.save(stream := io.BytesIO())
    return io.BytesIO(stream.getvalue())


def create_ods(*rows, hidden_rows=()):
    tables = "".join(
        f'<table:table table:name="{name}" table:style-name="{name}">{"".join(content)}</table:table>'
        for name, content in [("Hidden", hidden_rows), ("Visible", rows)]
    )
    style = '<style:style style:name="Hidden"><style:table-properties table:display="false"/></style:style>'
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("content.xml", f"<office:body {ODS_NAMESPACES}>{style}{tables}</office:body>")
    return io.BytesIO(stream.getvalue())


def format_ods_row(*cells, count=1):
    """Each cell is its text, or its text and its attributes."""
    pairs = ((cell, "") if isinstance(cell, str) else cell for cell in cells)
    content = "".join(
        f"<table:table-cell {a}><text:p>{text}</text:p></table:table-cell>" for text, a in pairs
    )
    return f'<table:table-row table:number-rows-repeated="{count}">{content}</table:table-row>'


def read_cells(stream, schema=TERMS):
    return [row.cells for row in read_table(stream, schema, name="book")]


def test_xlsx_cells_are_the_displayed_text():
    cases = [
        (250, "General", "250"),
        (250, "0.0", "250.0"),
        (7, "000", "007"),
        (0.125, "0.0", "0.125"),
        (-3, "0.00;[Red]-0.00", "-3.00"),
        (0.07, "0%", "7%"),
        (1234.5, "#,##0.00", "1,234.50"),
        (1234567, r"00\-00\-0000", "01-23-4567"),
        (5551234, "(000) 000-0000", "(000) 555-1234"),
        (5550142, r"[<=9999999]###\-####;\(###\)\ ###\-####", "555-0142"),
        (2025550142, r"[<=9999999]###\-####;\(###\)\ ###\-####", "(202) 555-0142"),
        (21, "[>99]0000;[>50]000", "21"),
        (9, '"P"0000', "P0009"),
        (2.5, '0.0" mg"', "2.5 mg"),
        (1500, "0.00E+00", "1500"),
        ("038.0", "000", "038.0"),
        (12345678901234, "General", "12345678901234"),
        (datetime(2024, 1, 2), "dd/mm/yyyy", "2024-01-02"),
    ]
    rows = [[], [None, "Ward 3"], [], [None, "ICD Code", "Term"], *([None, c[0], " gout"] for c in cases)]
    workbook = create_workbook(About=[["Made in May"]], Terms=rows)
    for number, (_, number_format, _) in enumerate(cases, 5):
        workbook["Terms"].cell(number, 2).number_format = number_format
    assert detect_binary_format(save_workbook(workbook).getvalue()) == "workbook"
    table = read_table(save_workbook(workbook), TERMS)
    assert (table.sheet, table.header) == ("Terms", {"icd_code": "ICD Code", "term": "Term"})
    expected = [(number, [case[2], " gout"]) for number, case in enumerate(cases, 5)]
    assert [(row.number, row.cells) for row in table] == expected


def test_xlsx_merged_cells_are_filled_except_titles():
    rows = [["Term list"], ["code", "term", "lay"], ["M10", "gout"], [None, "podagra", "sore toe"]]
    workbook = create_workbook(Terms=rows)
    for cell_range in ("A1:C1", "A3:A4", "B3:C3"):
        workbook["Terms"].merge_cells(cell_range)
    assert read_cells(save_workbook(workbook)) == [["M10", "gout", "gout"], ["M10", "podagra", "sore toe"]]
    assert read_cells(save_workbook(workbook), Schema(positional=()))[0] == ["Term list", None, None]


def test_ods_cells_are_the_displayed_text():
    header = format_ods_row("Code", "Term")
    code = ("007", 'office:value-type="float" office:value="7" table:number-rows-spanned="2"')
    stream = create_ods(
        header,
        format_ods_row(code, 'acute<text:s text:c="2"/><text:span>gout</text:span>'),
        format_ods_row("", "podagra"),
        format_ods_row(("flu", 'table:number-columns-repeated="2"'), count=2),
        format_ods_row(("", 'table:number-columns-repeated="16384"'), count=1_000_000),
        hidden_rows=[header],
    )
    assert read_cells(stream) == [["007", "acute  gout"], ["007", "podagra"], ["flu", "flu"], ["flu", "flu"]]


def test_the_sheet_that_fits_is_read():
    log = [["Name", "Remark"], *[["Ada Vole", "reviewed"]] * 5]
    workbook = create_workbook(Log=log, Old=[["term"], ["flu"]], New=[["id", "name"], ["D1", "gout"]])
    with pytest.raises(TableError, match="sheets 'Old', 'New'"):
        read_cells(save_workbook(workbook))
    workbook["Old"].sheet_state = "hidden"
    assert read_cells(save_workbook(workbook)) == [["D1", "gout"]]
    with pytest.raises(TableError, match="sheets 'Log', 'New'"):
        read_cells(save_workbook(workbook), Schema(positional=()))


def test_oversized_workbooks_are_rejected():
    stray = create_workbook(Terms=[["term"], ["gout"]])
    stray["Terms"]["ZZ900000"] = "x"
    repeated = format_ods_row(("gout", 'table:number-columns-repeated="5000"'), count=50_000)
    with zipfile.ZipFile(padded := save_workbook(create_workbook(Terms=[["term"]])), "a") as archive:
        archive.writestr("xl/media/padding", bytes(50_000_000), zipfile.ZIP_DEFLATED)
    padded.seek(0)
    for stream in (save_workbook(stray), create_ods(format_ods_row("term"), repeated), padded):
        with pytest.raises(TableError, match=r"^book: .* over \d"):
            read_cells(stream)


def test_corrupt_workbooks_are_rejected():
    content = save_workbook(create_workbook(Terms=[["term"], ["gout"]])).getvalue()
    for corrupt in (content[:-40], b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600)):
        with pytest.raises(TableError, match=r"^book: "):
            read_cells(io.BytesIO(corrupt))
