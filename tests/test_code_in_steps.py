"""Cleaning leaves code whole."""

import pytest

from tests.chat_support import chat
from tests.test_steps import curate, written
from tests.test_text_steps import after
from tokenkiln.steps.code import code_spans

BODY = 'try:\n\tx  =  {"a": "“ﬁ\u00a0”"}\n\n\n\nexcept KeyError:\n    pass\n'
FLATTENING = {"normalize": {"whitespace": True, "quotes": True, "unicode": "NFKC"}}


@pytest.mark.parametrize(
    ("before", "code", "rest", "text_format"),
    [
        ("Run:\n", "```sh\nls\n```", "\nDone.", "text"),
        ("", "````\n```\nls\n```\n````", "\nDone.", "text"),
        ("1. Run\n", "   ```\r\n   ls\r\n   ```\r", "\nDone.", "text"),
        ("", "> ```\n> ls\n> ```", "", "text"),
        ("Cut off\n", "```\nls\nDone.", "", "text"),
        ("Run\n\n", "~~~\nls\n~~~", "\n", "text"),
        ("So\n", "$$\nx = 1\n$$", "\nholds.", "text"),
        ("So\n", "$$x = 1$$", "\nholds.", "text"),
        ("Run\n", '<pre class="a">ls\nls</pre>', "\nDone.", "text"),
        ("Run\n\n", "    ls\n\n\tls", "\n\nDone.", "markdown"),
        ("Run::\n\n", "  ls", "\nDone.", "markdown"),
        ("Run\n\n    ls\n", None, "", "text"),
        ("One\n~~~\nText.\n\nTwo\n~~~\nText.", None, "", "markdown"),
        ("One.\n\n~~~\n\nTwo.\n\n~~~\n\nThree.", None, "", "text"),
        ("Say ```ls``` or\n```ls``` to it.\n$$\nPrices", None, "", "text"),
    ],
)
def test_what_counts_as_a_block(before, code, rest, text_format):
    text = before + (code or "") + rest
    found = [text[start:end] for start, end in code_spans(text, text_format)]
    assert found == ([code] if code else [])


def test_blocks_stay_while_the_prose_around_them_is_cleaned(direct):
    block = f"```python\n{BODY}```"
    texts = [f"Share  this\n{block}\n“{name}”" for name in "ab"]
    assert after(direct, texts, FLATTENING, {"dedup": "lines"}) == [
        f'Share this\n{block}\n"a"',
        f'{block}\n"b"',
    ]


def test_blocks_in_a_conversation_stay(direct):
    rows = [chat(f"Question {n}", f"Answer {n}\n```\n{BODY}```") for n in (1, 2)]
    curate(direct, rows, [FLATTENING, {"dedup": "lines"}])
    assert written(direct) == rows


def test_files_of_code_stay_and_so_they_do_in_an_output_that_is_read_again(direct):
    (direct.folder / "repo").mkdir()
    files = {f"{name}.py": f"{name} = 1\n{BODY}" for name in "ab"}
    for name, text in files.items():
        (direct.folder / "repo" / name).write_text(text)
    direct.call(flow="curate", sources=["repo"], output="first")
    for source in ("repo", "first"):
        steps = [FLATTENING, {"dedup": "lines"}]
        direct.call(flow="curate", sources=[source], steps=steps, formats=["jsonl"])
        assert {row["path"]: row["text"] for row in written(direct)} == files


def test_a_column_can_say_what_is_code(direct):
    rows = [{"text": "a  b", "is_code": True}, {"text": "a  b", "path": "a.php", "is_code": False}]
    curate(direct, rows, [FLATTENING])
    assert [row["text"] for row in written(direct)] == ["a  b", "a b"]


def test_a_source_in_the_format_code_is_code_whatever_its_name(direct):
    (direct.folder / "Makefile").write_text(BODY)
    source = {"path": "Makefile", "format": "code"}
    direct.call(flow="curate", sources=[source], steps=[FLATTENING], formats=["jsonl"])
    assert written(direct)[0]["text"] == BODY


def test_a_table_keeps_its_headings_or_goes_whole(direct):
    first = "Home | About\nPots\n| a | b |\n|---|---|\n| 1 | 2 |\nSize | Cone\n5 | 6"
    second = "Home | About\nJugs\n| a | b |\n|---|---|\n| 3 | 4 |\nSize | Cone\n5 | 6"
    rows = direct.curate([first, second], {"dedup": "lines"})
    assert [row["text"] for row in rows] == [first, "Jugs\n| a | b |\n|---|---|\n| 3 | 4 |"]
