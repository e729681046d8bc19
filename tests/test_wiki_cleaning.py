"""Wikitext to prose."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tokenkiln.wiki.cleaner import Cleaner, Style
from tokenkiln.wiki.site import Site


def clean(wikitext, language="en", namespaces=None, **style):
    return Cleaner(Site(language, None, namespaces or {}), Style(**style)).clean(wikitext)


@pytest.mark.parametrize(
    ("wikitext", "prose"),
    [
        ("At {{convert|1300|mi|km}}, it ends.", "At 1300 mi, it ends."),
        ("{{convert|6|ft|4|in|cm|0}} or {{cvt|10|-|40|km2|0}}", "6 ft 4 in or 10–40 km²"),
        ("{{convert|87|e6acre|e6ha}} at {{convert|-4|C}}", "87 million acres at -4 °C"),
        ("{{formatnum:6000}} {{nowrap|[[a|b]] {{lang|fr|c}}}}", "6,000 b c"),
        ("{{Nihongo|Kiln|窯|kama}}, {{chem|H|2|O}}, {{frac|1|1|2}}", "Kiln (窯, kama), H₂O, 1 1/2"),
        ("{{As of|2010|5|4}}, {{val|1.5|e=6|u=m}}", "As of 4 May 2010, 1.5×10⁶ m"),
        ("{{val|30|ul=C}} at {{convert|4|C}}", "30 C at 4 °C"),
        ("{{nowrap|1=a = b}} {{math|x {{=}} y}}", "a = b x = y"),
        ("Ann ({{IPAc-en|a|n}}; born 1950) sang <ref>x</ref>.", "Ann (born 1950) sang."),
        ("Ann ({{IPA-fr|an}}, {{respell|AN}}) sang.", "Ann sang."),
        ("Ann (French: {{IPA-fr|an}}; 1950) sang.", "Ann (1950) sang."),
        ("安（{{audio|a.ogg}}）是人。", "安是人。"),
        ("Oui ; non : voilà.", "Oui ; non : voilà."),
        ("A<ref name=a/> b<REF name='b'>{{cite|}}}}</REF> c<!-- <ref> -->.", "A b c."),
        ("[[File:A.png|thumb|A [[b|c]] [http://d.e f] [1]]]Text.", "Text."),
        ("[[Kiln]]s, [[Dune: Part Two]], [[wikt:clay|clay]].", "Kilns, Dune: Part Two, clay."),
        ("See [http://a.b/c the site] [http://a.b].", "See the site."),
        ("Text.\n[[Category:A|b]]\n[[fi:Teksti]]\n[[zh-min-nan:A]] __NOTOC__", "Text."),
        ("A.\n{|\n|b\n{|\n|c\n|}\nd\n|}\nE.<table><tr><td>f</table>", "A.\n\nE."),
        ("A.\n{{table top}}\n|-\n! b\n| c\n|}\nD.", "A.\n\nD."),
        ("A.\n{| class=x\n|b\n{{end}}\nC.", "A.\n\nC."),
        ("{{Infobox\n|a=\n{|\n|b\n|}}}\nC.", "C."),
        ("{{Infobox\n| a = b\n| c = d\nText.", "Text."),
        ("'''''A''''' ''Iliad'''s end", "A Iliad's end"),
        ("a&nbsp;&amp;&#32;b &lt;c&gt; &amp;ndash; x?y&copy=1", "a & b <c> – x?y&copy=1"),
        ("<math>{{a}\\over b}</math> <code>f()</code>", "${{a}\\over b}$ f()"),
        ("<nowiki>[[a]] ''b''</nowiki> if 1<2 and 3>2", "[[a]] ''b'' if 1<2 and 3>2"),
        (
            "A:\n<syntaxhighlight>\nif a:\n    b()\n</syntaxhighlight>",
            "A:\n```\nif a:\n    b()\n```",
        ),
        ("A <source lang='C'>b;</source> <source inline>c</source>", "A\n```c\nb;\n```\nc"),
        ("A:\n '''if''' a &lt; 1:\n     [[b]]()\nC.", "A:\n\n```\nif a < 1:\n    b()\n```\n\nC."),
        ("<poem>\nOne\n:two\n</poem>\n<gallery>\nA.jpg|B\n</gallery>", "One\ntwo"),
        ("One\nline.\n== H ==\n* a\n* {{cite|b}}\n*# c\n== Empty ==", "One line.\n\nH\n\na\nc"),
    ],
)
def test_markup_leaves_prose_without_holes(wikitext, prose):
    assert clean(wikitext) == prose


@pytest.mark.parametrize(
    ("language", "wikitext", "prose"),
    [
        ("ru", "Клён растёт {{нет АИ|1|2|2020}}.", "Клён растёт."),
        ("ar", "الفرن ({{إنج|Kiln}}) حار", "الفرن حار"),
        ("ja", "学名は{{学名||Acer}}という。木だが、\n今は違う。", "木だが、今は違う。"),
        ("tr", "Ali ({{doğum|1950|3|4}}, Van) şairdir.", "Ali şairdir."),
        ("sw", "Ali ({{birth date|1950|3|4}}) ni mshairi.", "Ali (1950-03-04) ni mshairi."),
        ("fr", "Il a {{unité|37|km|2}}. Il date du {{XIXe siècle}}.", "Il a 37 km²."),
        ("fi", "Se on {{convert|1|to|2|km}} pitkä. Se on {{cvt|2|m}}.", "Se on 2 m."),
        ("ja", "木。\n{{Columns-list|2|\n* 松\n* 杉\n}}", "木。\n\n松\n杉"),
        ("de", "Am 3. Mai kamen {{Zahl|DE-NW|05315}} Bürger. Köln ist alt.", "Köln ist alt."),
        ("cy", "Mae yma.{{angen|Pwy}} Mae afon. {{angen}}\n\nNa.", "Mae yma. Mae afon.\n\nNa."),
        ("cy", "Mae yma ({{sain|Afon.ogg|clywed}}).", "Mae yma."),
        ("cy", "Do.\n* {{baner|Cymru}} Caerdydd\n* Bangor", "Do.\n\nBangor"),
    ],
)
def test_without_definitions_no_word_is_guessed(language, wikitext, prose):
    assert clean(wikitext, language) == prose


@pytest.mark.parametrize(
    ("wikitext", "prose"),
    [
        ("It is old. The town has {{Population}} inhabitants. It grew.", "It is old. It grew."),
        ("It is old. {{Population}} people live there.", "It is old."),
        ("{{Name}} is a town. It is old.", "It is old."),
        ("It is old. Its mayor is {{#property:P6}}.", "It is old."),
        ("It has\n{{Population}}\ninhabitants.\n\nIt is old.", "It is old."),
        ("Dr. J. Smith of St. Ives paid {{X}} in the U.S. in 1900. He left.", "He left."),
        ("It had approx. {{X}} mills. It is old.", "It is old."),
        ("It is {{CURRENTYEAR}} now. It is {{age|1900|1|1}}. It is old.", "It is old."),
        ("Ann (born {{X}} in Rome (Italy)) sang. She left.", "Ann sang. She left."),
        ("It is said {{IPAc-en|a}} here. It is old.", "It is old."),
        ("It is old.{{odd}} It is{{odd|date=May 2020}} big.", "It is old. It is big."),
        (
            "{{Odd box\n|a=b}}'''Ann''' sang.\n{{Odd}} {{Odder}}\nShe left.",
            "Ann sang.\n\nShe left.",
        ),
        ("Lead.\n== In {{X}} ==\nIt grew.", "Lead.\n\nIt grew."),
        ("It is old. It has {{{1}}} mills.\n\nIt has {{X mills.", "It is old."),
        ("It has {{Population|date=May 2020}} people. It is old.", "It is old."),
        ("In {{cite book|title=A}}, he says so. It is old. {{cite web|a}}", "It is old."),
        ("It has Paris,{{X}} and Nice. It is old.", "It is old."),
        ("It lies near St.{{X}} Church. It is old.", "It is old."),
        ("It is old. {{cite book|title=A}} says so.", "It is old."),
        ("It is old. They said: {{cite book|title=A}} was good.", "It is old."),
        ("It is old. In 1990, {{IPAc-en|a}} was its sound.", "It is old."),
        ("It is old,{{sfn|A}} big,{{odd|date=May 2020}} and far.", "It is old, big, and far."),
        ("It is [[{{X}}|old]].", "It is old."),
        (
            "He hit a rate of <ref>a</ref> .666 in {{cn}} .NET code.",
            "He hit a rate of .666 in .NET code.",
        ),
    ],
)
def test_a_sentence_is_whole_or_left_out(wikitext, prose):
    assert clean(wikitext) == prose


@pytest.mark.parametrize(
    ("variant", "prose"),
    [
        ("zh-hans", "这个软体的历史很长，後门和内存。"),
        ("zh-cn", "这个软件的历史很长，後门和内存。"),
        ("zh-tw", "這個軟體的歷史很長，後門和記憶體。"),
    ],
)
def test_chinese_is_converted_but_for_what_its_author_fixed(variant, prose):
    wikitext = "-{H|zh-cn:内存;zh-tw:記憶體}-這個軟體的历史很长，-{後}-門和記憶體。"
    assert clean(wikitext, "zh", variant=variant) == prose
    assert clean("歴史と軟體。", "ja", variant=variant) == "歴史と軟體。"


def test_a_page_can_name_itself():
    cleaner = Cleaner(Site("sw"), Style())
    assert cleaner.clean("{{PAGENAME}} ni kata.", "Mtoni") == "Mtoni ni kata."


@pytest.mark.parametrize("language", ["fi", None])
def test_finnish_needs_no_header(language):
    wikitext = "[[Tiedosto:J.jpg|thumb|200px|Kuva]] Teksti. [[Luokka:Joet]]"
    assert clean(wikitext, language) == "Teksti."


def test_a_language_in_no_table_is_cleaned_by_its_header_and_by_structure():
    wikitext = (
        "[[Delwedd:A|bawd|Llun]] [[Llun:B.JPG|bawd|Hen [[enw]]]]\n"
        "Afon {{convert|12|km}} yw {{lang|en|Severn}} [[Categori:A]] yma. [[Cat:Afonydd]]\n"
        "== Rhestr ==\n* Un\n== Hanes ==\nMae hi'n hen.\n"
        "== Pentrefi ==\n* [[Llan]]\n== Cyfeiriadau ==\n{{cyfeiriadau}}\n"
        "== Dolenni ==\n[http://a.b Gwefan yr afon.]\n[[Cat:Cymru| ]]\n[[en:River]]"
    )
    expected = (
        "Afon 12 km yw Severn yma.\n\nRhestr\n\nUn\n\nHanes\n\nMae hi'n hen.\n\nPentrefi\n\nLlan"
    )
    assert clean(wikitext, "cy", {"Delwedd": 6, "Categori": 14}) == expected


@pytest.mark.parametrize(
    ("language", "title"),
    [
        ("tr", "Kaynakça"),
        ("en", "Notes and references"),
        ("fi", "Lähteet"),
        ("sw", "Marejeo"),
        ("zh", "參考文獻"),
    ],
)
def test_closing_sections_are_cut_unless_kept(language, title):
    wikitext = f"Lead.\n==Works==\n* One\n== {title} ==\nA whole sentence.\n===Sub===\n* Book"
    assert clean(wikitext, language) == "Lead.\n\nWorks\n\nOne"
    assert clean(wikitext, language, keep_closing_sections=True).endswith("Sub\n\nBook")


def test_a_closing_title_in_the_body_is_a_topic():
    assert "Springs feed it." in clean("A.\n==Sources==\nSprings feed it.\n==Mouth==\nIt ends.")


@pytest.mark.parametrize(
    ("wikitext", "variant", "prose"),
    [
        ("-{zh-hans:软件;zh-hant:軟體}-很好", "zh-hans", "软件很好"),
        ("-{zh-hans:软件; zh-hant:軟體;}-很好", "zh-tw", "軟體很好"),
        ("-{zh-tw:體;zh-cn:域}-", "zh-hans", "域"),
        ("-{H|zh-cn:甲;zh-tw:乙}--{丙}--{}--{A|zh-cn:[[丁|戊]];zh-tw:己}-", "zh-cn", "丙戊"),
        ("-{{{lang|en|kiln}}}-和{{lang|en|-{R|clay}-}}", "zh-hans", "kiln和clay"),
    ],
)
def test_chinese_variants_are_resolved(wikitext, variant, prose):
    assert clean(wikitext, "zh", variant=variant) == prose


def test_users_extend_the_templates_and_hear_of_unknown_ones():
    style = Style(templates={"Peak_height": "{{{1}}} {{{unit|m}}}", "convert": ""})
    cleaner = Cleaner(Site("en"), style)
    wikitext = "{{Navbox}}\nIt is {{peak height|9}} {{convert|1|m}} high{{cn}}. It is {{odd|x}}."
    assert cleaner.clean(wikitext) == "It is 9 m high."
    assert (cleaner.losses.sentences, cleaner.losses.templates) == (2, {"Odd": 1})


@pytest.mark.parametrize(
    "unit",
    [
        *("{{", "{{nowrap|", "{{{", "[[", "[[a:b|", "[[a:b]]", "[[a [", "[http://a ", "-{", "("),
        *("<ref>", "<ref ", "<!--", "<table>", "<code><poem>", "<sup>", "\n{|", "'", "=", "__A"),
        *(" ", "&amp;", "{{a}} ", "\n==a==", "a {{b|1|c}}", "a ({{b}} ", "A {{b}} c. "),
    ],
)
def test_a_pathological_page_ends(unit):
    """At this size, a pass that is quadratic would run into the suite's time limit."""
    assert clean("Start.\n\n" + unit * (400_000 // len(unit))).startswith("Start.")


def test_deep_or_multiplying_templates_are_bounded():
    nested = "{{twice|" * 5000 + "word " * 100 + "}}" * 5000
    shallow = "{{twice|" * 11 + "word " * 100 + "}}" * 11
    assert len(clean(nested + shallow, templates={"twice": "{{{1}}}" * 10})) < 20_000


_PIECES = (
    "{{ }} {{convert| {{val| {{coord| {{dts| {{lang| [[ ]] [ ] | = : ; , . ( ) '' ''' \n * == "
    "{| |} -{ }- <ref> </ref> <math> </math> <code> </code> <br> <sup> </sup> &#0; &#1; "
    "a 12 or File: zh: {{#if: {{#expr: {{uc: {{formatnum: {{padleft: {{{ }}} [//a 字"
)


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*_PIECES.split(" "), " "]), max_size=30).map("".join))
def test_broken_markup_never_crashes_or_leaks_a_mark(wikitext):
    assert not set(clean(wikitext)) & set("\x00\x01\x02\x03\x04\x05\x06\x07\U000f0000")
