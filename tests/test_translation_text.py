"""What reaches the model and what doesn't, shown with a stand-in whose output is predictable."""

import re
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tokenkiln.chat.read.text_fields import change_row
from tokenkiln.translation.families import Direction
from tokenkiln.translation.masking import mask
from tokenkiln.translation.number_check import changed_figure
from tokenkiln.translation.pieces import END, UNKNOWN, Vocabulary
from tokenkiln.translation.runtimes import Seq2Seq
from tokenkiln.translation.translator import Translator


class Words(Vocabulary):
    """A piece for each word, or each Chinese character. It lacks ř, ², curly quotes and emoji."""

    def _split(self, text):
        words = re.findall(r" ?(?:[\u4e00-\u9fff]|[^ \u4e00-\u9fff]+)", f" {text}")
        return [UNKNOWN if re.search("[ř²’🔥👩💻\u200d]", word) else word for word in words]


def shout(pieces, search):
    return [*(piece.upper() for piece in pieces), END]


def translator(model=shout, source="en", tables=False):
    class Scripted(Seq2Seq):
        seen = []

        def generate(self, inputs, most_pieces, search):
            self.seen += ["".join(pieces).strip() for pieces in inputs]
            return [model(pieces, search)[:most_pieces] for pieces in inputs]

    setup = SimpleNamespace(
        model=SimpleNamespace(folder=None, name="", settings=dict),
        direction=Direction("", source, "de", after=()),
        beams=1,
        batch_tokens=100,
        translate_tables=tables,
    )
    with patch("tokenkiln.translation.runtimes.load_vocabulary", return_value=Words()):
        return Translator(setup, Scripted(setup))


def forgetful(pieces, search):
    return shout([" it" if re.search(r"X\d+X", piece) else piece for piece in pieces], search)


# What is between ⟦ and ⟧ must come through as it is, and all the rest must be translated.
CASES = [
    "One line.\r\nAnother one.\n\n\n  Indented here.\u2028The end.  \n",
    "- first item\n  * second item\n10) third item\n⟦a.⟧ fourth item\n> ## a title\n- ⟦[x]⟧ done",
    "Run this:\n⟦```python\nprint('the cat')\n\n# a comment here\n```⟧\nThen stop.",
    "Like so: ⟦```js\nsay hello now\n```⟧ and done.",
    "1. Step one\n⟦   ~~~\n   say hello\n   ~~~⟧\n2. Step two",
    "⟦````md\n```\ninner words\n```\nmore words\n````⟧\nAfter that.",
    "Cut short:\n⟦```\nnever closed\nat all⟧",
    "Indented code:\n\n⟦    echo hello\n    exit now⟧\n\nBack to prose.",
    "Bare code:\n⟦import os\ndef add(a, b):\n    total is here\n    return a⟧\nThat is all.",
    "Use ⟦`the x | y`⟧ or ⟦``a ` b``⟧ with ⟦my_name⟧ in ⟦os.path.join(a, b)⟧ now.",
    "See ⟦https://a.org/x_(y)?lang=en&b=c#top⟧, or ⟦www.a.org/b⟧. Ask ⟦me.too@a.org⟧ today.",
    "Read [the manual]⟦(https://a.org/b)⟧ and ![a cat]⟦(cat.png)⟧ in ⟦/usr/share/doc⟧ first.",
    "We know ⟦$a + b = c$⟧ and ⟦\\(x \\le y\\)⟧ and ⟦\\frac{a}{b}⟧ and ⟦2x + y = z⟧ well.",
    "Thus\n⟦$$\nsum of a\n$$⟧\nand\n⟦\\begin{align}\nsome text\n\\end{align}⟧\nhold.",
    "It costs $5 and the other costs $6 today.",
    "Dear ⟦{name}⟧, your ⟦{{ user.item }}⟧ and ⟦%(count)s⟧ and ⟦${home}⟧ or ⟦%s⟧ came.",
    "⟦<think>⟧Let me see.⟦</think>⟧The ⟦<b class='x'>⟧answer⟦</b>⟧ is ⟦</s>⟧ here⟦<|im_end|>⟧",
    'Calling.\n⟦<tool_call>\n{"name": "get weather"}\nsome words\n</tool_call>⟧',
    "**Bold term**: some *very* good ~~old~~ news.",
    "The ⟦Dvořák⟧ piece is 🔥 for 👩\u200d💻 at 5 ⟦m²⟧ and ⟦x0x⟧ \ufffc too.",
    "Look:\n⟦| the name | age |\n|---|:-:|\n| old cat | 12 |⟧\nand\n⟦a b | c d\n--|--\nee | ff⟧",
    '⟦{"a key": "some words",\n "b": [1]}⟧',
    "Use ⟦```say hello```⟧ to go on.\nAnd ⟦```say more```⟧ too.\nThe end",
    "First ⟦$$a b$$⟧ we go on.\nThen ⟦$$c d$$⟧ and ⟦$$\n\\text{costs \\$5}\nsum of a\n$$⟧ end",
    "Cut short: ⟦```bash ls here\necho hi there⟧",
    "Visit ⟦example.sk/the/page⟧, ⟦bit.ly/abcd⟧ or ⟦localhost:8080/api⟧. Yes and/or no.",
    "Edit ⟦~/.bashrc⟧ and ⟦.env⟧ in ⟦C:\\Program Files\\App\\run.exe⟧ now. Then ⟦$ x + y $⟧ holds.",
    '⟦<div class="a"\n  id="main thing">⟧hi there⟦</div>⟧',
    "She said {this is a whole sentence in braces} to ⟦{first name}⟧ and ⟦%1⟧.",
    "git is a tool for versions\n⟦git commit --amend⟧\n⟦JOIN orders ON a.id = b.id⟧",
    "Add a ⟦<script>⟧ tag:\n⟦```\n<script>\n</script>\nsay hello\n```⟧\nThe end",
    "Begin with ⟦`<?php`⟧ and ⟦`$$`⟧ here.\nThen go on to ⟦`$$`⟧ there.",
    "Note: this is prose (with an aside); it goes on, for a while:",
    "for example, if you like it (or not), return to it later.\nimport duties are high",
    "⟦Thought:⟧ look it up.\n⟦Action: search\nAction Input: the old cat\nObservation:⟧ it is old.",
    "⟦Question:⟧ who is it?\n⟦Thought 1:⟧ well.\n⟦Action 1: Search[the cat]\nFinal Answer:⟧ a cat",
    "Be kind.\n\n⟦Human:⟧ tell me about it\n⟦Assistant:⟧ gladly\n### ⟦Response:⟧\nQuestion: why?",
    "Dear ⟦[Your Name]⟧, on ⟦[date]⟧ at ⟦[insert a place]⟧ or ⟦[Name of Town]⟧ he [the cat] ran.",
    "We set out.\nreturn home\n\npass\n\nimport duties\n\ncurl up with a book\n\nFROM THE EDITOR",
    "He wrote:\n\n    roses are red\n\nand\n\n    Dear John",
    "Try:\n⟦x = f(y)\nreturn x⟧\n\nor\n\n⟦import os⟧",
    "⟦git status⟧\n\nor\n⟦SELECT a\nFROM b⟧",
    "> The lake is very cold in the \r\n> winter, says ⟦`a b`⟧, but we\r\n> swim in it.",
    "The lake is cold. ⟦Wir schwimmen trotzdem jeden Morgen.⟧ We like it.",
    "⟦Danke. Das Wasser ist heute sehr kalt, aber wir schwimmen.⟧",
    "⟦<|im_start|>user⟧\nwho is it?⟦<|im_end|>\n<start_of_turn>model⟧\nthe user",
    "⟦<|start_header_id|>assistant<|end_header_id|>⟧\n\nit is late⟦<|eot_id|>⟧",
    "",
    " \n ",
]


@pytest.mark.parametrize("model", [shout, forgetful])
@pytest.mark.parametrize("case", CASES)
def test_prose_is_translated_and_nothing_else(case, model):
    parts = re.split("[⟦⟧]", case)
    expected = "".join(part if odd % 2 else part.upper() for odd, part in enumerate(parts))
    [translation] = translator(model).translate(["".join(parts)])
    assert (translation.text, translation.flags) == (expected, ())


FRAGMENTS = [
    *"`*_$\\{}[]()<>|#-.!?\"' \n\t🔥ř。",
    "```",
    "\r\n",
    "WORD",
    " AND ",
    "1. ",
    "X0X",
    "中",
]


@settings(max_examples=400)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=30).map("".join))
def test_a_model_that_copies_loses_no_character_and_no_line(text):
    [translation] = translator().translate([text])
    assert re.sub("[ \t]", "", translation.text) == re.sub("[ \t]", "", text)


@pytest.mark.parametrize(
    ("text", "seen"),
    [
        ("The lake is\nvery cold. We swim in the\n  Baltic Sea.", 2),
        ("- An item that goes on and on and\n  comes to its end.\n- Another one.", 2),
        ("# A title of some length\nand a line below it.", 2),
        ("two red apples\none ripe pear\nsome more milk", 3),
        ("Say which of these two words would fit the sentence better\nWord: none.", 2),
        ("Roses are red,\nViolets are blue.", 2),
    ],
)
def test_a_wrapped_sentence_is_translated_whole_and_keeps_its_line_ends(text, seen):
    wordy = translator(lambda pieces, search: shout([" so", *pieces], search))
    [translation] = wordy.translate([text])
    assert len(wordy.engine.seen) == seen
    assert re.findall(r"\n[- ]*", translation.text) == re.findall(r"\n[- ]*", text)
    assert all(line.strip() for line in translation.text.split("\n"))


@pytest.mark.parametrize(
    ("source", "translation", "fault"),
    [
        ("It costs 1,000.50 or 25,000", "Es kostet 1.000,5 oder 25 000", None),
        ("In 2019, 100 came", "2019 100 kamen", None),
        ("3 cats, 45 dogs", "drei Katzen, ٤٥ Hunde", None),
        ("At 5 pm or 9:30 p.m. in the 1980s", "Um 17 Uhr oder 21.30 Uhr in den 80er Jahren", None),
        ("On 12/25/2020 at 10:30", "Am 25.12.2020 um 10 h 30", None),
        ("1.5 billion and 20,000", "15亿和2万", None),
        ("5 miles (8 km), $20, 3 pounds", "8 km (5 Meilen), 20 Dollar, 3 Pfund", None),
        ("X0X one of 2", "1 von 2 X0X", None),
        ("It was 1984", "Es war 1948", "number_changed"),
        ("It is 1.5 long", "Es ist 15 lang", "number_changed"),
        ("1,000 came", "10.000 kamen", "number_changed"),
        ("We saw 345 birds", "Wir sahen Vögel", "number_changed"),
        ("5 and 5", "5 und 6", "number_changed"),
        ("A 1,000-mile walk", "1.000 Kilometer zu Fuß", "unit_changed"),
        ("It costs $2.50", "Es kostet 2,50 €", "unit_changed"),
        ("Bake at 350°F", "Bei 350 °C backen", "unit_changed"),
        ("It weighs 30 pounds", "它重30公斤", "unit_changed"),
    ],
)
def test_a_number_or_its_unit_may_be_respelled_but_not_changed(source, translation, fault):
    assert changed_figure(source, translation) == fault


def test_joiners_and_accents_are_judged_after_the_models_normaliser():
    class Normalising(Words):
        def _split(self, text):
            return super()._split(text.replace("\u200c", " ").replace("\u0301", "ř"))

    for text in ("من می\u200cخواهم بروم", "ശ്രീ\u200dലങ്ക ഒരു", "the cafe\u0301 is shut"):
        assert mask(text, Normalising().lacks).spans == ()


def test_table_cells_are_translated_on_request():
    [translation] = translator(tables=True).translate(["| the name | `a|b` |\n|---|--|\n|cat|12|"])
    assert translation.text == "| THE NAME | `a|b` |\n|---|--|\n|CAT|12|"


def test_the_model_gets_single_sentences_even_from_a_quotation():
    shouter = translator()
    shouter.translate(['Dr. Li said: "It is cold. We don’t swim." Then\ufffd we left.'])
    expected = ['Dr. Li said: "It is cold.', "We don't swim.\"", "Then we left."]
    assert sorted(shouter.engine.seen) == sorted(expected)


@pytest.mark.parametrize("text", [" ".join(f"word{n}" for n in range(999)), "中文字" * 400])
def test_an_endless_sentence_is_divided_and_kept_whole(text):
    shouter = translator()
    assert shouter.translate([text])[0].text == text.upper()
    assert max(len(Words().encode(seen)) for seen in shouter.engine.seen) <= 128


def test_sentences_from_an_unspaced_script_get_spaces():
    english = translator(lambda pieces, search: [" Good", " day.", END], source="zh")
    assert english.translate(["你好。再见。"])[0].text == "Good day. Good day."
    [linked] = english.translate(["请看https://a.org/b，`x`再见。"])
    assert linked.text == "Good day. https://a.org/b，`x` Good day."


def test_what_a_model_does_around_a_stand_in_breaks_no_url_and_no_emphasis():
    answer = [" die", " X0X-Seite", " X1X", " jetzt:", " X2X", " gut", END]
    [translation] = translator(lambda *_: answer).translate(["The http://a.org page **now:** ok"])
    assert translation.text == "die http://a.org -Seite **jetzt:** gut"


FAULTS = {
    "empty": lambda pieces: [END],
    "loop": lambda pieces: [" again", " and"] * 9 + [END],
    "hit_cap": lambda pieces: [f" w{n}" for n in range(500)],
    "unknown_token": lambda pieces: [*pieces[:-1], UNKNOWN, END],
    "number_changed": lambda pieces: [piece.replace("3", "4") for piece in pieces] + [END],
    "unit_changed": lambda pieces: [piece.replace("miles", "km") for piece in pieces] + [END],
    "too_short": lambda pieces: [" So", END],
}
LONG = "The quick brown fox jumps over the lazy dog 3 miles away."


@pytest.mark.parametrize("reason", FAULTS)
def test_a_faulty_output_is_retried_and_then_flagged_with_the_source_kept(reason):
    def mended_by_beams(pieces, search):
        return shout(pieces, search) if search.beams > 1 else FAULTS[reason](pieces)

    [mended] = translator(mended_by_beams).translate([LONG])
    assert (mended.text, mended.flags) == (LONG.upper(), ())
    [failed] = translator(lambda pieces, _: FAULTS[reason](pieces)).translate([f"- {LONG}\n"])
    assert (failed.text, failed.flags) == (f"- {LONG}\n", ((reason, LONG),))


def test_a_model_that_stops_at_a_comma_is_given_the_clauses():
    def hasty(pieces, search):
        stop = next((n for n, piece in enumerate(pieces) if "," in piece), len(pieces))
        return shout(pieces[: stop + 1], search)

    text = f"In the end, {LONG}"
    assert translator(hasty).translate([text])[0].text == text.upper()


def test_only_message_contents_change():
    def row(say):
        call = {"function": {"name": "find", "arguments": {"text": "kept"}}}
        parts = [{"type": "text", "text": say("look")}, {"type": "image", "url": "kept"}]
        messages = [
            {"role": "user", "name": "kept", "content": parts},
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "content": "kept"},
            {"from": "function_call", "value": "kept"},
            {"from": "observation", "value": "kept"},
            {"from": "gpt", "value": say("done")},
        ]
        spelled = '[{"role":"user","content":"' + say("hi") + '"}]'
        return {"m": messages, "s": spelled, "meta": {"a": say("deep"), "b": "kept"}, "n": None}

    assert change_row(row(str), ["m", "s", "meta.a", "n", "absent"], str.upper) == row(str.upper)
