"""The steps that compare, choose and make rows."""

import random
import tracemalloc

import pytest

from tests.chat_support import chat, turns
from tests.support import documents, read_jsonl, write_jsonl
from tests.test_curation import PROSE, words
from tests.test_steps import curate, written
from tokenkiln import DataError, RecipeError
from tokenkiln.models.language_id import identifier
from tokenkiln.steps.words import WINDOW

RNG = random.Random(0)
LONG, OTHER, THIRD = (" ".join(f"{' '.join(words(RNG, 12))}." for _ in range(30)) for _ in range(3))
ALPACA = (
    "Below is an instruction that describes a task. Write a response that appropriately completes "
    "the request.\n\n### Instruction:\n{}\n\n### Response:"
)


def texts(direct):
    return [row["text"] for row in written(direct)]


def test_dedup_by_a_column_keeps_rows_with_no_value(direct):
    rows = [{"url": url, "n": n} for n, url in enumerate(["a", 1, "a", "1", None, None, "", ""])]
    curate(direct, rows, [{"dedup": {"by": "url"}}], shard_bytes=256)
    assert [row["n"] for row in written(direct)] == [0, 1, 4, 5, 6, 7]
    rows = [{"body": body, "title": str(n)} for n, body in enumerate([LONG, None, f"{LONG} x"])]
    curate(direct, rows, [{"dedup": {"by": "body", "method": "near"}}])
    assert written(direct) == rows[:2]


@pytest.mark.parametrize(
    ("method", "left"),
    [("exact", [f"{LONG} x", "b\nnew"]), ("near", ["b\nnew"]), ("lines", [f"{LONG} x", "new"])],
)
def test_dedup_against_other_sources_counts_none_of_their_rows(direct, method, left):
    write_jsonl(direct.folder / "old.jsonl", [{"content": text} for text in (LONG, "b", "b")])
    step = {"dedup": {"method": method, "against": "old.jsonl"}}
    summary = curate(direct, ["b", f"{LONG} x", "b\nnew", "b\nnew"], [step])
    assert texts(direct) == left
    assert summary.records.read == 4


@pytest.mark.parametrize("shard_bytes", [256, 2**20])
def test_a_line_stays_where_it_first_stands_among_the_rows_left(direct, shard_bytes):
    rows = [{"text": f"Menu\n\n{own}\n Menu ", "n": n} for n, own in enumerate(documents(30))]
    rows.append({"text": "Menu", "n": 99})
    steps = [{"keep": {"n": {"min": 1}}}, {"dedup": "lines"}]
    summary = curate(direct, rows, steps, shard_bytes=shard_bytes)
    first, *others = documents(30)[1:]
    assert texts(direct) == [f"Menu\n\n{first}", *(f"\n{own}" for own in others)]
    assert summary.records.dropped == {"n": 1, "duplicate": 1}


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (chat(f"{LONG} Is it hot?", "Yes."), chat(f"{LONG} Is it old?", "Yes.")),
        (chat(f"{LONG} loved it {OTHER}", "good"), chat(f"{LONG} liked it {OTHER}", "good")),
        (chat(f"{LONG} Who came? Be brief.", OTHER), chat(f"{LONG} Who left? Be brief.", OTHER)),
        (chat(LONG, "Red, I think."), chat(LONG, "Blue, I think.")),
        (chat(LONG, OTHER, THIRD, "One."), chat(LONG, OTHER, THIRD, "Two.")),
        (
            {"prompt": LONG, "chosen": OTHER, "rejected": "No."},
            {"prompt": LONG, "chosen": OTHER, "rejected": "Never."},
        ),
        (chat("What is 2*2?", "4"), chat("What is 2+2?", "4")),
        ({"text": "2*2"}, {"text": "2+2"}),
        ({"text": "x = 1.5"}, {"text": "x = 15"}),
    ],
)
def test_rows_that_say_different_things_are_no_near_copies(direct, one, other):
    assert curate(direct, [one, other], [{"dedup": "near"}]).records.kept == 2


def test_conversations_whose_every_turn_is_alike_are_near_copies(direct, tiny_tokenizer):
    edited = LONG.replace(LONG.split()[99], "changed")
    rows = [chat("Who?", LONG), chat("who", edited), chat(LONG, OTHER), chat(edited, OTHER)]
    rows += [chat("What is 2+2?", "4"), chat("what is 2 + 2", "4.")]
    curate(direct, rows, [{"dedup": "near"}], shard_bytes=4096)
    assert written(direct) == rows[::2]
    recipe = {
        "flow": "sft",
        "tokenizer": tiny_tokenizer,
        "chat_template": "chatml",
        "dedup": "near",
    }
    rows = [chat(f"{LONG[:999]} Is it {word}?", "Yes.") for word in ("hot", "old", "HOT")]
    assert curate(direct, rows, [], **recipe).records.dropped == {"near_duplicate": 1}


@pytest.mark.parametrize("template", [ALPACA, PROSE["en"] + " " + PROSE["fi"] + "\nQ: {}\nA:"])
def test_boilerplate_contaminates_nothing(direct, template):
    asked = ["Give three names for a glaze.", "2+2?", "Who wrote Hamlet?"]
    asked = asked[: 1 if template == ALPACA else 3]
    write_jsonl(direct.folder / "exam.jsonl", [{"prompt": template.format(own)} for own in asked])
    clean = [template.format(own) for own in ("Give three reasons to wait.", "3+3?")]
    leaks = [*map(template.format, asked), f"Quiz. {asked[0]}"]
    curate(direct, clean + leaks, [{"decontaminate": "exam.jsonl"}])
    assert texts(direct) == clean


@pytest.mark.parametrize("held_out", ["test", "validation", "train-2"])
def test_of_a_set_with_splits_the_evaluation_ones_are_searched(direct, held_out):
    write_jsonl(direct.folder / "exam/train.jsonl", [PROSE["en"]])
    write_jsonl(direct.folder / f"exam/{held_out}.jsonl", [PROSE["fi"]])
    curate(direct, [PROSE["en"], PROSE["fi"], "other"], [{"decontaminate": "exam"}])
    assert texts(direct) == [PROSE["en"]] * (held_out != "train-2") + ["other"]


def test_vowel_points_change_no_language(direct, tiny_tokenizer):
    hebrew = ["בְּרֵאשִׁית בָּרָא אֱלֹהִים אֵת הַשָּׁמַיִם וְאֵת הָאָרֶץ", "הַיֶּלֶד הָלַךְ לְבֵית הַסֵּפֶר בַּבֹּקֶר עִם אִמָּא שֶׁלּוֹ"]
    rows = [*hebrew, "ذَهَبَ الْوَلَدُ إِلَى الْمَدْرَسَةِ فِي الصَّبَاحِ مَعَ أُمِّهِ", "", PROSE["fi"]]
    curate(direct, rows, ["language"])
    assert [row["language"] for row in written(direct)] == ["he", "he", "ar", "zxx", "fi"]
    recipe = {"flow": "pretrain", "tokenizer": tiny_tokenizer, "filters": {"languages": ["he"]}}
    curate(direct, rows, [], **recipe)
    assert sorted(texts(direct)) == sorted(hebrew)


def test_languages_in_batches_are_the_librarys_own():
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    reference = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    rows = [*PROSE.values(), *map(str.upper, PROSE.values()), *documents(30), "the end\0"]
    labels, scores = zip(*map(reference.classify, rows), strict=True)
    found = identifier().identify(rows, varieties=True)
    assert (found[0], found[1]) == (list(labels), pytest.approx(scores, abs=1e-3))


@pytest.mark.parametrize("kind", ["prose", "ACGT"])
def test_a_huge_record_costs_a_small_multiple_of_its_size(direct, kind):
    rng = random.Random(0)
    units = [f"{word} " for word in words(rng, 9999)] if kind == "prose" else "ACGT"
    half = "".join(rng.choices(units, k=4 * WINDOW // len(units[0])))[: 4 * WINDOW]
    write_jsonl(direct.folder / "exam.jsonl", [PROSE["en"]])
    steps = ["measure", {"dedup": "near"}, {"decontaminate": "exam.jsonl"}]
    curate(direct, ["warm"], steps)
    tracemalloc.start()
    try:
        curate(direct, [half * 2], steps)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 60e6 + 8 * 2 * len(half)
    (row,) = written(direct)
    assert row["words"] == len((half * 2).split())
    assert row["repeated_fraction"] == pytest.approx(0.5, abs=0.02)


def test_a_sample_depends_on_the_rows_and_the_seed_alone(direct):
    rows = [{"text": text, "site": n % 40} for n, text in enumerate(documents(400, words=2))]

    def drawn(given, options, **recipe):
        curate(direct, given, [{"sample": options}], **recipe)
        return set(texts(direct))

    quarter = drawn(rows, "0.25")
    assert 70 < len(quarter) < 130
    assert drawn(rows[::-1], "25%", shard_bytes=4096) == quarter < drawn(rows, 0.5)
    assert drawn(rows, len(quarter), shard_bytes=4096) == quarter
    assert drawn(rows, {"fraction": 0.25, "seed": 1}) != quarter
    drawn(rows, {"fraction": 0.5, "by": "site"})
    assert len(written(direct)) == 10 * len({row["site"] for row in written(direct)}) < 400
    summary = curate(direct, ["same"] * 50, [{"sample": "30"}], shard_bytes=256)
    assert summary.records.dropped == {"not_sampled": 20}


@pytest.mark.parametrize("text", [f"{LONG}\n\n{OTHER[:150]}", PROSE["zh"] * 30, "A" * 999])
def test_chunks_fit_and_lose_nothing(direct, text):
    summary = curate(direct, [{"id": "01", "text": text}, " "], [{"chunk": 200}])
    assert "".join(texts(direct)) == text
    assert all(60 < len(own) <= 200 and own.rstrip()[-1] in ".。A" for own in texts(direct)[:-1])
    assert written(direct)[1] | {"text": ""} == {"id": "01", "text": "", "chunk": 1}
    assert summary.records.dropped == {"blank": 1}
    curate(direct, [text], [{"chunk": {"max_characters": 200, "overlap": 50}}])
    first, second = texts(direct)[:2]
    assert any(first.endswith(second[:count]) for count in range(20, 51))


@pytest.mark.parametrize("split_by", [None, "id", "late"])
def test_rows_made_from_one_row_stay_on_its_side(direct, tiny_tokenizer, split_by):
    rows = [{"id": n, "text": f"{n} one. " * 9 + f"{n} two. " * 9} for n in range(40)]
    late = {"template": {"template": "{{ id }}", "column": "late"}}
    recipe = {"flow": "pretrain", "tokenizer": tiny_tokenizer, "test_fraction": 0.5}

    def held_out(*steps):
        curate(direct, rows, [*steps, late], **recipe, split_by=split_by, keep_columns=["id"])
        sides = (read_jsonl(direct.out / side / "data-00000.jsonl") for side in ("train", "test"))
        train, test = ({row["id"] for row in side} for side in sides)
        assert train.isdisjoint(test)
        return test

    assert held_out({"chunk": 40}, {"chunk": 20}) == held_out()


@pytest.mark.parametrize("key", [{"split_by": "idd"}, {"keep_columns": ["id", "idd"]}])
def test_a_recipes_column_that_no_row_has_is_an_error(direct, tiny_tokenizer, key):
    flows = [{"flow": "pretrain", "tokenizer": tiny_tokenizer}, *([{}] * ("split_by" not in key))]
    for recipe in flows:
        with pytest.raises(RecipeError, match=r"no row has the column 'idd'. Did you mean 'id'"):
            curate(direct, [{"id": 1, "text": "a"}], [], **key, **recipe)


def test_a_template_makes_a_column_and_a_rows_text_stays_text(direct):
    rows = [{"q": "{{ 1 + 1 }}", "m": {"n": 2}}, {"m": {"n": 3}}]
    step = {"template": "{{ q }} <{{ m.n }}>"}
    summary = curate(direct, rows, [step], max_bad_fraction=0.5)
    assert written(direct) == [rows[0] | {"text": "{{ 1 + 1 }} <2>"}]
    assert summary.records.dropped == {"bad_row": 1}
    with pytest.raises(DataError, match="SecurityError"):
        curate(direct, rows[:1], [{"template": "{{ q.__class__.__mro__ }}"}])


def test_a_conversation_in_any_layout_becomes_a_text(direct, tiny_tokenizer):
    rows = [{"messages": turns("q", "a")}, {"instruction": "q", "output": "a"}]
    curate(direct, rows, ["template"], flow="pretrain", tokenizer=tiny_tokenizer)
    assert texts(direct) == ["User: q\n\nAssistant: a"] * 2
    curate(direct, rows[1:], [{"template": "{{ messages[-1].content }}{{ instruction }}"}])
    assert texts(direct) == ["aq"]
