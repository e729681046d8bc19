"""Inputs that could be read in two ways: the run names the key, or puts nothing in by a name."""

import pytest

from tests.support import ROOT, read_jsonl, write_jsonl
from tokenkiln.base.errors import TokenkilnError

CHAT = {"flow": "sft", "tokenizer": ROOT / "examples/data/tiny-tokenizer.json"}


@pytest.mark.parametrize(
    "text",
    [
        "Roses are red\nViolets are blue\n\nSugar is sweet\nAnd so are you\n\nThe end\n",
        "ጨለማ ነበር። ሄድን።\nሌላ።\n\nመጨረሻው መጣ።\n",
        "第一章\n\u3000\u3000天黑了。我们走了。\n\u3000\u3000结局很快就来了。\n",
    ],
    ids=["stanzas", "amharic", "indented"],
)
def test_a_book_in_any_script_is_not_cut_into_lines(direct, text):
    (direct.folder / "a.txt").write_text(text, "utf-8")
    with pytest.raises(TokenkilnError, match="`text_unit`"):
        direct.curate("a.txt")


def test_a_repositorys_fixture_is_not_its_corpus(direct):
    write_jsonl(direct.folder / "repo/fixtures/rows.jsonl", ["a"])
    (direct.folder / "repo/make.py").write_text("x = 1")
    assert direct.curate("repo") == [{"text": "a"}]
    for name in "abc":
        (direct.folder / f"repo/{name}.py").write_text("x = 1")
    with pytest.raises(TokenkilnError, match="`include`"):
        direct.curate("repo")


@pytest.mark.parametrize("number", [7, "7"])
@pytest.mark.parametrize(("fields", "first"), [(None, "p"), ({"system": "system"}, "7")])
def test_a_systems_number_is_a_prompt_only_by_the_recipe(direct, number, fields, first):
    write_jsonl(direct.folder / "a.jsonl", [{"prompt": "p", "response": "r", "system": number}])
    source = {"path": "a.jsonl", "fields": fields}
    direct.call(sources=[source], chat_template="chatml", formats=["jsonl"], **CHAT)
    [row] = read_jsonl(direct.out / "train/data-00000.jsonl")
    assert row["messages"][0]["content"] == first


@pytest.mark.parametrize("asks", ["os.access(p, os.R_OK)", "os.path.lexists(p)", "glob.glob(p)"])
def test_a_function_reruns_however_it_tests_for_a_file(direct, asks):
    (direct.folder / "own.py").write_text(
        "import glob, os\nfrom tokenkiln.steps import annotate\n@annotate\ndef step(row):\n"
        f"    p = os.path.realpath(__file__) + row['text']\n    return {{'n': bool({asks})}}\n"
    )
    assert direct.curate(["x"], {"use": "own.py:step"})[0]["n"] is False
    (direct.folder / "own.pyx").touch()
    assert direct.curate(["x"], {"use": "own.py:step"})[0]["n"] is True


def tsv_texts(direct, cells, **keys):
    rows = "".join(f"{number}\t{cell}\r\n" for number, cell in enumerate(cells))
    (direct.folder / "a.tsv").write_bytes(f"id\ttext\r\n{rows}".encode())
    return [row["text"] for row in direct.curate({"path": "a.tsv"} | keys)]


@pytest.mark.parametrize(
    ("cells", "unquoted"),
    [
        (['"Go."', "He went."], ["Go.", "He went."]),
        (['"A ""b"""', 'A 5" disk', 'A 3" disk'], ['A "b"', 'A 5" disk', 'A 3" disk']),
        (['"Well, go."', "No, stay."], ["Well, go.", "No, stay."]),
    ],
    ids=["speech", "mixed", "commas"],
)
def test_quotes_in_a_tsv_that_fit_both_readings_need_the_key(direct, cells, unquoted):
    with pytest.raises(TokenkilnError, match=r"a\.tsv.*`quoted: true`"):
        tsv_texts(direct, cells)
    assert tsv_texts(direct, cells, quoted=False) == cells
    assert tsv_texts(direct, cells, quoted=True) == unquoted


def test_quotes_in_a_tsv_that_fit_one_reading_need_no_key(direct):
    assert tsv_texts(direct, ['"Well, go."', "No."]) == ["Well, go.", "No."]  # as Excel saves it
    assert tsv_texts(direct, ['"Go."', '"A ""b"""']) == ["Go.", 'A "b"']
    (direct.folder / "pairs.tsv").write_text('text\tother\n"Go on\tGeh weiter"\nNo\tNein\n')
    assert direct.curate("pairs.tsv")[0] == {"text": '"Go on', "other": 'Geh weiter"'}
