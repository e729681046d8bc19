"""Workbooks as people keep them."""

import datetime
import zipfile

import openpyxl
import pytest

from tokenkiln import DataError, RecipeError
from tokenkiln.base.errors import TokenkilnError

HEADER = ["prompt", "response", "asked", "stars"]
TYPED = [
    ["What is 6 x 7?", 42, datetime.date(2024, 3, 1), 4.5],
    ["Two lines,\nplease", "One\nTwo", datetime.datetime(2024, 3, 2, 9, 30), 5],
    ["Is it so?", True, None, 3],
]
AS_TEXT = [
    ["What is 6 x 7?", "42", "2024-03-01", "4.5"],
    ["Two lines,\nplease", "One\nTwo", "2024-03-02 09:30:00", "5"],
    ["Is it so?", "TRUE", "", "3"],
]
CLEAN = [dict(zip(HEADER, row, strict=True)) for row in AS_TEXT]


def workbook(path, merged=(), hidden=(), **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
    path.parent.mkdir(exist_ok=True)
    book.save(path)
    return path.name


@pytest.mark.parametrize(
    "rows",
    [
        [HEADER, *TYPED],
        [HEADER, *AS_TEXT],
        [["Support chats"], ["Exported", "2024-04-01"], [], HEADER, TYPED[0], [], *AS_TEXT[1:], []],
        [[], [], *([None, None, *row] for row in [["Title"], HEADER, *TYPED])],
        [[f" {name} " for name in HEADER], TYPED[0], HEADER, [" "], *TYPED[1:]],
    ],
)
def test_a_kept_workbook_gives_the_clean_tables_rows(direct, rows):
    assert direct.curate(workbook(direct.folder / "a.xlsx", chats=rows)) == CLEAN


def test_a_bad_row_is_named_by_its_cell(direct):
    rows = [[], [None, "id", "text"], [None, 1, "one"], [None, 2, "#N/A"], [None, 3, "three", "!"]]
    name = workbook(direct.folder / "a.xlsx", texts=rows)
    assert direct.curate(name, max_bad_fraction=1) == [{"id": "1", "text": "one"}]
    rejected = (direct.out / "rejected.jsonl").read_text()
    assert '"line":4' in rejected and "cell C4 holds the error" in rejected
    assert "cell D5 is under no header" in rejected


def test_a_cell_merged_downwards_stands_in_each_row(direct):
    rows = [["system", "prompt", "response"], ["Be brief", "a", "b"], [None, "c", "d"]]
    name = workbook(direct.folder / "a.xlsx", ["A2:A3"], chats=[*rows, [None, "e", "f"]])
    assert [row["system"] for row in direct.curate(name)] == ["Be brief", "Be brief", ""]


def test_several_filled_sheets_need_sheet(direct):
    sheets = {name: [["text"], [f"of {name}"]] for name in ("one", "two", "lists")}
    name = workbook(direct.folder / "a.xlsx", hidden=["lists"], **sheets)
    with pytest.raises(DataError, match=r"several sheets are filled: 'one', 'two'\. .*`sheet`"):
        direct.curate(name)
    with pytest.raises(DataError, match=r"no sheet 'Two'\. Did you mean 'two'"):
        direct.curate({"path": name, "sheet": "Two"})
    for sheet in sheets:
        assert direct.curate({"path": name, "sheet": sheet}) == [{"text": f"of {sheet}"}]
    (direct.folder / "b.csv").write_text("text\none\n")
    with pytest.raises(RecipeError, match="`sheet` does nothing for csv"):
        direct.curate({"path": "b.csv", "sheet": "one"})


def test_a_first_row_of_data_is_not_lost_as_a_header(direct):
    name = workbook(direct.folder / "a.xlsx", chats=TYPED)
    with pytest.raises(DataError, match=r"row 1, .* `column_names`"):
        direct.curate(name)
    assert direct.curate({"path": name, "column_names": HEADER}) == CLEAN


def test_a_folders_workbooks_count_only_without_other_data(direct):
    workbook(direct.folder / "data" / "a.xlsx", chats=[HEADER, *TYPED])
    (direct.folder / "data" / "~$a.xlsx").write_bytes(b"Excel's lock")
    assert direct.curate("data") == CLEAN
    (direct.folder / "data" / "b.csv").write_text("text\none\n")
    assert direct.curate("data") == [{"text": "one"}]
    assert "a.xlsx" in direct.summary.warnings[0]


def test_a_file_that_is_no_workbook_is_refused(direct):
    (direct.folder / "a.xls").write_text("text\none\n")
    with pytest.raises(TokenkilnError, match=r"a\.xls: can't be read as a workbook"):
        direct.curate("a.xls")


@pytest.mark.parametrize("suffix", ["xlsx", "csv"])
def test_notes_as_wide_as_the_table_are_not_taken_for_its_header(direct, suffix):
    rows = [["Author", "Anna"], ["Team", "Support"], [], ["id", "text"], ["1", "One."]]
    workbook(direct.folder / "a.xlsx", chats=rows)
    (direct.folder / "a.csv").write_text("\n".join(map(",".join, rows)))
    with pytest.raises(DataError, match="`field`"):
        direct.curate(f"a.{suffix}")
    assert direct.curate({"path": f"a.{suffix}", "field": "text"}) == [{"id": "1", "text": "One."}]


def test_a_word_above_a_lone_column_is_not_taken_for_its_header(direct):
    with pytest.raises(DataError, match="row 1 or row 3 could be the header"):
        direct.curate(workbook(direct.folder / "a.xlsx", a=[["Notes"], [], ["text"], ["One."]]))


def test_a_formula_without_a_saved_result_is_not_read_as_empty(direct):
    name = workbook(direct.folder / "a.xlsx", sums=[HEADER, ["Sum?", "=1+2"]], a=[HEADER, *TYPED])
    with pytest.raises(DataError, match="cell B2 has a formula whose result was never saved"):
        direct.curate({"path": name, "sheet": "sums"})
    assert direct.curate({"path": name, "sheet": "a"}) == CLEAN


def test_an_ods_file_gives_merged_cells_and_the_digits_that_a_sheet_shows(direct):
    def cell(text, more=""):
        opening = f'<table:table-cell office:value-type="string" {more}>'
        return f"{opening}<text:p>{text}</text:p></table:table-cell>"

    def number(value):
        return f'<table:table-cell office:value-type="float" office:value="{value}"/>'

    gap = '<table:table-cell table:number-columns-repeated="2"/>'
    rows = [
        gap + cell("prompt") + cell("response"),
        gap + cell("Sum?", 'table:number-rows-spanned="2"') + number(0.1 + 0.2),
        gap + "<table:covered-table-cell/>" + number(1e-5),
    ]
    table = f'<table:table-row table:number-rows-repeated="3">{gap}</table:table-row>'
    table += "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    with zipfile.ZipFile(direct.folder / "a.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        book.writestr(
            "content.xml",
            f'<office:document-content {spaces}><table:table table:name="a">{table}'
            "</table:table></office:document-content>",
        )
    assert direct.curate("a.ods") == [{"prompt": "Sum?", "response": n} for n in ("0.3", "0.00001")]
