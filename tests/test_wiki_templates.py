"""Expanding a wiki's own definitions."""

import pytest

from tokenkiln.wiki.cleaner import Cleaner, Style
from tokenkiln.wiki.definitions import Library, definition_in, write_library
from tokenkiln.wiki.pages import WikiPage
from tokenkiln.wiki.site import TEMPLATE, Site


@pytest.fixture
def cleaner(tmp_path):
    def cleaner(definitions=None, language="en", redirects=None, **style):
        site = Site(language, None, {"Vorlage": TEMPLATE})
        pages = [
            WikiPage("1", f"Vorlage:{name}", TEMPLATE, text, "", (redirects or {}).get(name))
            for name, text in (definitions or {}).items()
        ]
        write_library(tmp_path / "library", (definition_in(page, site) for page in pages), [])
        return Cleaner(site, Style(**style), Library(tmp_path / "library"))

    return cleaner


@pytest.mark.parametrize(
    ("definition", "call", "words"),
    [
        ("{{{1}}} {{{unit|m}}}", "{{t|9}}", "9 m"),
        ("{{{1}}}{{{unit|m}}}", "{{Vorlage:T| 1 = 9 | unit = }}", "9"),
        ("{{{a|{{{b|c}}}}}}", "{{template:t|b=[[d|e=f]]}}", "e=f"),
        ("{{{{{1}}}|x}}", "{{t|nowrap}}", "x"),
        (
            "a<noinclude>b</noinclude><includeonly>c</includeonly><!-- <noinclude> -->",
            "{{t}}",
            "ac",
        ),
        ("a<onlyinclude>b</onlyinclude>c<onlyinclude>d</onlyinclude>", "{{t}}", "bd"),
        ("a<noinclude>\nnever closed", "{{t}}", "a"),
        ("{{<includeonly>safesubst:</includeonly>#if:{{{1|}}}|a|b}}", "{{t|}}", "b"),
        ("{{{{{|safesubst:}}}#if:{{{1}}}|a=b|c}}", "{{t}}", "a=b"),
        ("{{#switch:{{PAGENAME}}|Bath|Kiln|Ely=1|#default=2}}", "{{t}}", "1"),
        ("[[a{{!}}b]] <nowiki>{{c|d}}</nowiki>", "{{t}}", "b {{c|d}}"),
        ('<span style="display:none">09</span>9<sup>[[A|[note]]]</sup><ref>r</ref>', "{{t}}", "9"),
        ("km<sup>[[Square|2]]</sup><sup>[[Sources|source needed]]</sup>", "{{t}}", "km²"),
        ("&#91;[[Help:Sources|source]]&#93;", "old{{t}}", "old"),
        ("9[[Category:Nine]]", "{{t}}", "9"),
        ("{{#invoke:Convert|convert}}", "{{t|9|km|mi}}", "9 km"),
    ],
)
def test_a_definition_gives_its_words(cleaner, definition, call, words):
    assert cleaner({"T": definition}).clean(f"It is {call} now.", "Kiln") == f"It is {words} now."


@pytest.mark.parametrize(
    ("language", "call", "words"),
    [
        ("en", "{{#ifeq: 01 | 1.0 | a | b }}{{#ifeq:a|A|c|d}}", "ad"),
        ("en", "{{#switch: z | a = 1 | other }} {{#switch:z|#default|b=2|c=3}}", "other 2"),
        (
            "en",
            "{{#expr: 2 + 3 * -4 ^ 2 }} {{#expr: 1/3 round 2}} {{#expr:2.5 round 0}}",
            "50 0.33 3",
        ),
        ("en", "{{#expr: -7 mod 3}} {{#expr: 1e3 > 5 and not 0}} {{#expr: trunc(7/2)}}", "-1 1 3"),
        ("en", "{{#ifexpr: 1 > 2 | a | b }} {{#iferror: {{#expr: 1/0 }} | bad | good }}", "b bad"),
        ("en", "{{#ifexist: Rome | [[Rome]] | Rome }}", "Rome"),
        ("en", "{{uc:a}}{{lcfirst:BC}} {{padleft:7|3}} {{#titleparts:a/b/c|1|2}}", "AbC 007 b"),
        (
            "en",
            "{{formatnum:1234567.5}} {{formatnum:1,234|R}} {{plural:2|a|b}}",
            "1,234,567.5 1234 b",
        ),
        ("en", "{{#time: j F Y | 1950-03-04 }} {{#tag:math|x^2}}", "4 March 1950 $x^2$"),
        (
            "de",
            "{{SEITENNAME}} {{ZAHLENFORMAT:1234.5}} {{#wechsle:z|#standard=a}}",
            "Kiln 1.234,5 a",
        ),
        (
            "ru",
            "{{#если:x|а|б}} {{plural:22|год|года|лет}} {{#time:j xg|1950-03-04}}",
            "а года 4 марта",
        ),
        ("en", "{{gender:A|he|she|they}} {{#rel2abs:../a|b/c}} {{#rel2abs:/a}}", "they b/a Kiln/a"),
        ("en", "{{#formatdate:2001-02-03|mdy}} {{urlencode:a b|WIKI}}", "February 3, 2001 a_b"),
        ("en", "{{#time:j F, G:i|2001-05-03T09:20:00Z}}{{DIRMARK}} __notoc__", "3 May, 9:20"),
        ("fr", "{{#selon:a|a=b}}{{#si=:1|1|c}} {{BOURRAGEGAUCHE:7|2}}", "bc 07"),
        ("bar", "{{SEITENNAME}}", "Kiln"),  # Bavarian takes German's names
        ("zh", "{{#若:a|b}}{{#多选式:z|#默認=c}}", "bc"),
        ("fi", "{{SIVUNIMI}} {{MUOTOILELUKU:12345}}", "Kiln 12 345"),
    ],
)
def test_functions_and_magic_words_work_under_their_local_names(cleaner, language, call, words):
    assert cleaner(language=language).clean(f"A {call} z.", "Kiln") == f"A {words} z."


@pytest.mark.parametrize(
    "definition",
    [
        "{{#property:P1082}}",
        "about {{formatnum:{{#invoke:Wikidata|get|P1082}}}}",
        "{{#if:{{#property:P1082}}|many|no}}",
        "{{#expr: {{CURRENTYEAR}} - 1900}}",
        "{{#time:Y}}",
        "{{#time:j F|1950}}",
        "{{#expr: 1 +}}",
        "{{#ifexist:Rome|many|few}}",
        "{{#switch:{{PAGENAME}}|Ely=1}}",
        "{{#switch:{{PAGENAME}}|Ely=1|#default=[[Category:No figure]]}}",
        "10<sup>{{#property:P1}}</sup>",
        "{{convert|9|ft3|disp=output number only}} m³",
        "{{{1}}}",
        "{{Undefined}}",
        "{{T}}{{T}}",
        "{{grammar:genitive|a}}",
    ],
)
def test_a_value_that_cannot_be_had_costs_its_sentence_or_its_bracket(cleaner, definition):
    cleaner = cleaner({"T": definition})
    wikitext = "It is old (with {{t}} mills). It has {{t}} people. It grew."
    assert cleaner.clean(wikitext, "Kiln") == "It is old. It grew."
    assert vars(cleaner.losses) == {
        "sentences": 3,
        "sentences_left_out": 1,
        "brackets_left_out": 1,
        "templates": {"T": 2},
    }


@pytest.mark.parametrize(
    "definition",
    [
        '{| class="wikitable"\n| Mayor || {{{1}}}\n{{#if:1|{{!}} a}}\n|}',
        "{{#if:1|{{{!}}\n{{!}} Mayor\n{{!}}}}}",
        "<table><tr><td>Mayor {{#property:P6}}</td></tr></table>",
        '<div style="border:1px solid"><div>Towns.</div> [[Ely]]</div>',
        "{{Navbox|list=[[Ely]]}}",
        "{{#invoke:Sidebar|main}}[[Category:Towns]]",
        ":''For the river, see [[Ely]].''",
        "Main article: [[Ely]]",
        "[[Ely]] • [[Bath]] • [[Wells]]",
        "This is short. You can [[Wikipedia:Stub|help]].",
    ],
)
def test_boxes_and_notices_leave_no_debris(cleaner, definition):
    cleaner = cleaner({"T": definition})
    assert cleaner.clean("{{t|Ann}}\nIt is old.\n\n{{t}}\n") == "It is old."
    assert cleaner.losses.sentences_left_out == 0


@pytest.mark.parametrize(
    ("language", "wikitext", "text"),
    [
        ("de", "Er hat {{x}}. Er wächst.", "Er wächst."),
        ("de", "Er ist alt. {{x}} Leute leben dort. Es sind rd. {{x}} Höfe.", "Er ist alt."),
        ("de", "Er hat\n{{x}}\nEinwohner. Er wächst.", "Er wächst."),
        ("ru", "Парк им. Горького имеет {{x}} га. Он растёт.", "Он растёт."),
        ("en", "It is old. In all, {{数}} people live there.", "It is old."),
        ("zh", "很古老。人口为{{数}}人。", "很古老。"),
        ("en", "{{box}}It is old.{{box}}\n", "It is old."),
        ("en", "No breaks{{clarify|date=May 2011}}in it.", "No breaks in it."),
        ("en", "They are: {{list}}", "They are:\n\na\nb"),
        ("ru", "Ему {{Ш:год}}.", "Ему 5."),
        ("zh", "有{{模板:人数}}人，共{{人數}}人。", "有5人，共5人。"),
    ],
)
def test_what_stays_is_whole_and_what_is_whole_stays(cleaner, language, wikitext, text):
    definitions = {"Box": '<div style="width:9em">Towns</div>', "List": "* a\n* b", "Год": "5"}
    definitions |= {"人數": "5", "数": "{{#switch:a|b=1}}"}
    assert cleaner(definitions, language).clean(wikitext) == text


def test_a_template_may_write_whole_paragraphs(cleaner):
    definition = "{|\n|a\n|}\n'''{{PAGENAME}}''' is in {{{1}}}. It has {{#property:P1}} mills."
    assert cleaner({"Town": definition}).clean("{{Town|Kent}}", "Ely") == "Ely is in Kent."


def test_the_recipe_wins_over_the_definition_and_that_over_the_table(cleaner):
    definitions = {"A": "a", "Convert": "own", "Lang": "{{#invoke:X|y}}", "L": "", "M": "", "N": ""}
    redirects = {"L": "Vorlage:Lang", "M": "Vorlage:N", "N": "Vorlage:M"}
    cleaner = cleaner(definitions, redirects=redirects, templates={"a": "mine"})
    assert cleaner.clean("It is {{a}} {{convert|1|m}} {{l|fr|mot}}.") == "It is mine own mot."


def test_a_remembered_call_is_not_reused_for_another_title(cleaner):
    cleaner = cleaner({"T": "{{PAGENAME}}"})
    assert [cleaner.clean("In {{t}}.", title) for title in "AB"] == ["In A.", "In B."]


@pytest.mark.parametrize(
    "body", ["{{T%d}}" * 10, "{{T%d|{{{1}}}{{{1}}}{{{1}}}{{{1}}}}}", "{{T%d}}"]
)
def test_a_call_past_a_limit_costs_only_its_sentence(cleaner, body):
    depth = 300 if body == "{{T%d}}" else 30
    definitions = {f"T{n}": body.replace("%d", str(n + 1)) for n in range(depth)}
    cleaner = cleaner(definitions | {f"T{depth}": "{{{1|word}}}", "Fine": "old"})
    assert cleaner.clean("It is {{T0|word}} now. It is {{fine}}.") == "It is old."
