"""Filters, decontamination, near duplicates and mixing, through the pretrain flow."""

import json
import random
import string
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tokenkiln
from tests.chat_support import chat
from tests.support import data_files, documents, read_jsonl, sample_file, write_jsonl
from tokenkiln.base.errors import DataError, RecipeError
from tokenkiln.chat.read.record_text import own_text, whole_text
from tokenkiln.output.verify import find_damage
from tokenkiln.steps.dedup import pairs as matches
from tokenkiln.steps.words import Words
from tokenkiln.store.files import digest_bytes
from tokenkiln.tasks import shuffle as ordering

PROSE = {
    "en": "The potter lifts the warm bowl from the kiln, and turns it slowly toward the window.",
    "fi": "Savenvalaja nostaa lämpimän kulhon uunista ja kääntää sitä hitaasti kohti ikkunaa.",
    "ru": "Гончар достаёт тёплую чашу из печи и медленно поворачивает её к окну.",
    "zh": "陶工从窑里取出温热的碗，慢慢地把它转向窗户，仔细观察釉面的颜色。",
    "ja": "陶芸家は窯から温かい茶碗を取り出し、ゆっくりと窓のほうへ向けました。",
    "hi": "कुम्हार भट्ठी से गरम कटोरा निकालता है और उसे धीरे-धीरे खिड़की की ओर घुमाता है।",
    "th": "ช่างปั้นหม้อยกชามอุ่นออกจากเตาเผาแล้วค่อยๆหันไปทางหน้าต่าง",
    "ar": "يرفع الخزاف الوعاء الدافئ من الفرن، ثم يديره ببطء نحو النافذة ليرى لونه.",
    "bo": "རྫ་མཁན་གྱིས་ཐབ་ནས་ཕོར་པ་དྲོན་པོ་བཏོན་ནས་སྒེའུ་ཁུང་གི་ཕྱོགས་སུ་བསྐོར།",
}


@pytest.fixture
def run(direct, tiny_tokenizer):
    """Run pretrain on these rows. Gives the summary, and the texts of the train split."""

    def call(rows=None, **recipe):
        if rows is not None:
            write_jsonl(direct.folder / "a.jsonl", rows)
        usual = {"sources": ["a.jsonl"], "tokenizer": tiny_tokenizer, "formats": ["npy", "jsonl"]}
        summary = direct.call(**usual | recipe)
        assert not find_damage(direct.out)
        return summary, texts(direct, "train")

    return call


def texts(project, split):
    return [row["text"] for row in read_jsonl(project.out / split / "data-00000.jsonl")]


def words(rng, count, script="latin"):
    if script == "han":
        return [chr(rng.randrange(0x4E00, 0x9000)) for _ in range(count)]
    return ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 8))) for _ in range(count)]


def pairs(count, changed, script="latin", seed=0):
    """Texts of 204 words, and copies whose similarity is (200 - changed) / (200 + changed)."""
    rng, space = random.Random(f"{seed}{changed}"), " " * (script == "latin")
    originals = [words(rng, 204, script) for _ in range(count)]
    copies = [own[: 204 - changed] + words(rng, changed, script) for own in originals]
    return list(map(space.join, originals)), list(map(space.join, copies))


@given(st.lists(st.text(), max_size=6), st.integers(1, 4))
def test_a_texts_shingles_do_not_depend_on_its_batch(batch, length):
    together = [row.tolist() for row in Words(batch).shingles(length)]
    assert together == [Words([text]).shingles(length)[0].tolist() for text in batch]


@pytest.mark.parametrize("script", ["latin", "han"])
def test_similar_records_are_merged_and_dissimilar_ones_are_not(run, script):
    (first, close), (second, distant) = pairs(100, 10, script), pairs(100, 51, script)
    summary, kept = run(first + second + close + distant, dedup="near", shard_bytes=2**17)
    assert sorted(kept) == sorted(first + second + distant)
    assert summary.records.dropped == {"near_duplicate": 100}
    summary, _ = run(dedup="near", dedup_threshold=0.5, shard_bytes=2**17)
    assert summary.records.dropped["near_duplicate"] > 190
    assert summary.stages["minhash"].built == summary.stages["tokenize"].built == 0


def test_a_refresh_hashes_only_new_text_and_repeats_survive(run, direct):
    originals, copies = pairs(20, 2)
    sources = [{"path": "a.jsonl", "repeat": 3}, "b.jsonl"]
    run([*originals, originals[0]], dedup="near")
    write_jsonl(direct.folder / "b.jsonl", [*copies, "🔥🔥", "!?", "new"])
    summary, kept = run(sources=sources, dedup="near")
    assert (summary.stages["minhash"].built, summary.stages["minhash"].cached) == (1, 1)
    assert Counter(kept) == Counter([*originals * 3, "🔥🔥", "!?", "new"])
    assert summary.records.dropped == {"duplicate": 1, "near_duplicate": 20}


def test_the_result_does_not_depend_on_how_the_work_is_divided(run, direct, monkeypatch):
    originals, copies = pairs(60, 22)  # at the threshold, so some go each way
    write_jsonl(direct.folder / "b.jsonl", documents(200) * 2)
    sources = [{"path": "a.jsonl", "weight": 1}, {"path": "b.jsonl", "weight": 2}]
    recipe = {"sources": sources, "dedup": "near", "filters": {"min_words": 9}}
    summary, kept = run(originals + copies, **recipe)
    whole = data_files(direct.out)
    monkeypatch.setattr(matches, "_ROWS_PER_PART", 150)
    assert run(**recipe, shard_bytes=2**14)[0].records == summary.records
    assert data_files(direct.out) == whole
    # A change in these needs new versions of the stages that caused it.
    signatures = (entry / "by_record.bin" for entry in direct.entries("minhash"))
    assert (
        digest_bytes(max((path.read_bytes() for path in signatures), key=len))[:12]
        == "812d915e357b"
    )
    assert digest_bytes("".join(kept).encode())[:12] == "6b968304cfe5"


def test_the_surviving_copy_is_one_that_the_filters_kept(run):
    (original,), (copy,) = pairs(1, 1)
    longer = f"{original} with a longer end"
    rows = [longer, longer, copy, original, copy]
    summary, kept = run(rows, dedup="near", filters={"max_characters": len(longer) - 1})
    assert kept == [copy]
    assert summary.records.dropped == {"too_long": 2, "duplicate": 1, "near_duplicate": 1}


def test_a_conversations_own_text_leaves_out_what_many_share():
    system, user = {"role": "system", "content": "Be kind."}, {"role": "user", "content": "Hi"}
    answers = {name: [{"role": "assistant", "content": name}] for name in ("chosen", "rejected")}
    pair = {"prompt": [system, user], **answers, "tools": [{"name": "clock"}]}
    assert own_text(pair) == "Hi\nchosen"
    assert own_text(pair, with_rejected=True) == "Hi\nchosen\nrejected"
    assert whole_text(pair) == "Be kind.\nHi\nchosen\nrejected\nclock"


def test_rules_drop_junk_for_one_reason_each_and_keep_every_script(run):
    junk = [
        "ok",
        "#" * 300,
        "buy now " * 30,
        "哈" * 100,
        "a - b *** ### c $$$ d %%% e",
        "x y " * 400,
    ]
    limits = {"min_words": 4, "max_characters": 999}
    fractions = {"max_repeated_fraction": 0.3, "max_symbol_fraction": 0.15}
    summary, kept = run([*PROSE.values(), *junk], filters=limits | fractions)
    assert sorted(kept) == sorted(PROSE.values())
    expected = {"too_short": 2, "too_long": 1, "repetition": 2, "symbols": 1}
    assert summary.records.dropped == expected
    assert run(filters={"min_characters": 3})[0].stages["tokenize"].built == 0


@pytest.mark.parametrize("name", ["text/c4.jsonl", "text/minimind.jsonl"])
def test_the_suggested_rules_keep_real_prose(run, name):
    filters = {"max_repeated_fraction": 0.5, "max_symbol_fraction": 0.4}
    summary, _ = run(sources=[sample_file(name)], filters=filters)
    assert summary.records.kept > 0.98 * summary.records.read


def test_only_the_chosen_languages_stay(run):
    summary, kept = run(PROSE.values(), filters={"languages": ["fi", "zh", "ar"]})
    assert sorted(kept) == sorted([PROSE["fi"], PROSE["zh"], PROSE["ar"]])
    assert summary.records.dropped == {"language": 6}


def test_a_classifier_learns_from_examples_and_is_cached(run, direct):
    rng = random.Random(0)

    def drawn(phrase, count):
        return [" ".join(rng.sample(phrase.split(), 6) + words(rng, 6)) for _ in range(count)]

    spam = "CLICK here WIN free casino bonus $$$ cheap pills now!!!"
    write_jsonl(direct.folder / "good.jsonl", drawn(PROSE["en"], 50))
    (direct.folder / "bad.txt").write_text("\n".join(drawn(spam, 50)))
    good, quality = drawn(PROSE["en"], 30), {"good": ["good.jsonl"], "bad": ["bad.txt"]}
    summary, kept = run(good + drawn(spam, 20), filters={"quality": quality})
    assert sorted(kept) == sorted(good)
    assert summary.records.model_dump() == {
        "read": 50,
        "added": 0,
        "kept": 30,
        "dropped": {"quality": 20},
    }
    expected = {"good": 50, "bad": 50, "held_out": 20, "held_out_accuracy": 1.0}
    assert summary.details["quality"] == expected
    summary, _ = run(filters={"quality": quality | {"threshold": 0.4}})
    assert (summary.stages["train_classifier"].built, summary.stages["keep"].built) == (0, 1)


def test_a_classifier_learns_nothing_from_what_the_filter_will_not_see(run, direct):
    """Both kinds of example are drawn alike, so only a label could tell them apart."""
    for seed, kind in enumerate(["good", "bad"]):
        rng, extra = random.Random(seed), {"label": kind, "system": f"You are {kind}."}
        asked = [" ".join(words(rng, 5)) for _ in range(100)]
        rows = [{"instruction": text, "output": "Yes."} for text in asked[:50]]
        rows += [{"prompt": text, "chosen": "Yes.", "rejected": kind} for text in asked[50:]]
        write_jsonl(direct.folder / f"{kind}.jsonl", [row | extra for row in rows])
    quality = {"good": ["good.jsonl"], "bad": ["bad.jsonl"], "threshold": 0.01}
    summary, _ = run(PROSE.values(), filters={"quality": quality})
    assert summary.details["quality"]["held_out_accuracy"] < 0.7


@pytest.mark.parametrize("module", ["select", "own.rules"])
def test_editing_a_users_function_or_its_helper_filters_again(run, direct, module):
    (direct.folder / "own").mkdir()
    (direct.folder / "own/__init__.py").touch()
    source = "from own import limits\ndef keep(record):\n    return limits.WORD in record['text']\n"
    (file := direct.folder / f"{module.replace('.', '/')}.py").write_text(source)
    filters = {"function": f"{module}:keep"}
    for word in ("cat", "dog"):
        (direct.folder / "own/limits.py").write_text(f"WORD = '{word}'")
        assert run(["a cat", "a dog"], filters=filters)[1] == [f"a {word}"]
    assert run(filters=filters)[0].stages["use"].built == 0
    file.write_text(source.replace(" in ", " not in "))
    assert run(filters=filters)[1] == ["a cat"]
    for body, problem in (("pass", "returned None"), ("1 / 0", "raised ZeroDivisionError")):
        file.write_text(f"def keep(record): {body}")
        with pytest.raises(DataError, match=f"a.jsonl, line 1: .*{problem}"):
            run(filters=filters)


def test_a_function_beside_the_recipe_runs_in_the_workers(project, tiny_tokenizer):
    write_jsonl(project.folder / "a.jsonl", ["a cat", "a dog"])
    (project.folder / "mine.py").write_text(
        "def keep(r):\n    print(r)\n    return 'c' in r['text']"
    )
    recipe = {"sources": ["a.jsonl"], "tokenizer": tiny_tokenizer, "dedup": "near"}
    summary = project.run(project.recipe(**recipe, filters={"function": "mine:keep"}))
    assert summary["records"]["dropped"] == {"function": 1}


def test_evaluation_questions_go_whatever_their_case_and_punctuation(run, direct):
    long = (
        "A well-known potter's kiln holds 1,200 bowls; if she fires it twice, how many can't fit?"
    )
    short, chinese = (
        "Which glaze melts first?",
        "一座窑每天烧制一百二十个碗，五天一共能烧制多少个碗？",
    )
    rows = [
        {"question": q, "choices": ["none of the above"], "answer": "a" * 40} for q in (long, short)
    ]
    write_jsonl(direct.folder / "en.jsonl", rows)
    (direct.folder / "zh.json").write_text(
        json.dumps([{"题": chinese}, {"题": short}, {"题": "是"}])
    )
    spaced = str.maketrans(string.punctuation, " " * len(string.punctuation))
    forms = [str.upper, lambda q: q.translate(spaced), lambda q: q.replace(" ", " ,\n")]
    forms += [lambda q: q.translate(str.maketrans("", "", string.punctuation + "，"))]
    forms += [lambda q: q.replace("'", "").replace("-", " ").replace("1,200", "１２００")]
    leaks = [f"Quiz: {form(q)} Think." for q in (long, short, chinese) for form in forms]
    leaks += [" ".join(long.split()[3:15]), f"请问{chinese[:14]}吗"]
    clean = [*documents(50), "none of the above", "Which glaze melts firstly?", chinese[:12]]
    clean += [" ".join(long.split()[:9]), "Which glaze", "melts first?"]
    summary, kept = run(clean + leaks, decontaminate=["en.jsonl", "zh.json"])
    assert sorted(kept) == sorted(clean)
    assert summary.records.dropped == {"contaminated": 17}
    assert list(summary.details["contamination"].values()) == [11, 11]
    assert "1 row(s) of" in summary.warnings[0]
    summary, _ = run(decontaminate=[{"path": "en.jsonl", "field": "choices"}])
    assert summary.records.dropped == {"contaminated": 1}


def test_short_questions_go_in_any_language(run, direct):
    asked = [
        "Who wrote Hamlet?",
        "대한민국의 수도는 어디입니까?",
        "谁写了红楼梦？",
        "MKTAYIAKQRQ" * 4,
    ]
    asked += ["Πού ζουν οι ΐδιοι;", "Işık hızı saniyede kaç kilometredir?"]
    write_jsonl(
        direct.folder / "exam.jsonl", [{"question": text} for text in [*asked, "Who is he?"]]
    )
    leaks = [f"Q: {form(text)} A:" for text in asked for form in (str.upper, str.lower)]
    assert run([*leaks, "Who is he?"], decontaminate=["exam.jsonl"])[1] == ["Who is he?"]


def test_a_question_is_found_in_any_layout_and_what_is_no_question_drops_nothing(run, direct):
    system, answer = PROSE["en"], "It is the one that holds the most lead oxide."
    asked = [f"Name the glaze that melts at cone {number}" for number in range(5)]
    rows = [
        {"messages": [{"role": "system", "content": system}, *chat(asked[0], answer)["messages"]]},
        {"conversations": [{"from": "human", "value": asked[1]}, {"from": "gpt", "value": answer}]},
        {"instruction": asked[2], "output": answer, "system": system},
        {"Question": asked[3], "choices": {"text": ["the amount of water", answer]}},
        {"kysymys": f"{asked[4]}?", "answers": {"text": ["in the late 1990s"]}, "why": answer},
        {"question": "Why?", "answer": PROSE["en"][::-1]},
    ]
    write_jsonl(direct.folder / "exam.jsonl", rows)
    clean = [system, answer, "Mind the amount of water.", "It was built in the late 1990s."]
    summary, kept = run(clean + [text.upper() for text in asked], decontaminate=["exam.jsonl"])
    assert sorted(kept) == sorted(clean)
    assert "1 row(s) of" in summary.warnings[0]


@pytest.mark.parametrize("total", [None, 30_000, 300_000])
def test_token_shares_follow_the_weights(run, direct, total):
    for seed, (count, length) in enumerate([(900, 10), (40, 40), (300, 30)]):
        write_jsonl(direct.folder / f"{seed}.jsonl", documents(count, seed, length))
    sources = [{"path": f"{n}.jsonl", "weight": weight} for n, weight in enumerate([1, 6, 3])]
    summary, kept = run(sources=sources, total_tokens=total, test_fraction=0.1)
    tokens = Counter()
    for text, ids in zip(kept, tokenkiln.open(direct.out)["train"], strict=True):
        tokens[int(text[0])] += len(ids)
    assert tokens.total() == pytest.approx(total or tokens.total(), rel=0.005)
    for number, reported in enumerate(summary.details["mix"].values()):
        assert tokens[number] == reported["tokens"]
        assert tokens[number] / tokens.total() == pytest.approx([0.1, 0.6, 0.3][number], abs=0.003)
        copies = set(Counter(text for text in kept if text[0] == str(number)).values())
        assert copies <= {int(reported["epochs"]), int(reported["epochs"]) + 1}
    held_out = texts(direct, "test")
    assert len(set(held_out)) == len(held_out) == summary.records.kept - len(set(kept))
    assert set(held_out).isdisjoint(kept)


@pytest.mark.parametrize("total", [20_000, 40_000, 60_000])
def test_a_few_long_records_do_not_skew_the_shares(run, direct, total):
    books = [" ".join(documents(80, seed)) for seed in range(6)]
    write_jsonl(direct.folder / "b.jsonl", documents(100, seed=9))
    sources = [{"path": name, "weight": 1} for name in ("a.jsonl", "b.jsonl")]
    summary, _ = run(books + documents(400), sources=sources, total_tokens=total)
    assert [own["share"] for own in summary.details["mix"].values()] == pytest.approx(
        [0.5] * 2, 0.01
    )
    assert summary.splits["train"]["tokens"] == pytest.approx(total, 0.01)


def test_many_epochs_are_sorted_a_few_at_a_time_to_the_same_bytes(run, direct, monkeypatch):
    summary, _ = run(documents(30), total_tokens=20_000, test_fraction=0.2)
    epochs = next(iter(summary.details["mix"].values()))["epochs"]
    assert f"repeated for {epochs:.0f} epochs" in summary.warnings[0]
    whole = data_files(direct.out)
    monkeypatch.setattr(ordering, "_MOST_PART_BYTES", 2**15)
    assert run(total_tokens=20_000, test_fraction=0.2)[0].stages["sort"].built > 3
    assert data_files(direct.out) == whole


def test_a_total_alone_samples_even_equal_records(run):
    summary, _ = run(["the kiln"] * 1000)
    summary, kept = run(total_tokens=summary.splits["train"]["tokens"] // 4)
    assert len(kept) == 250
    assert summary.records.dropped == {"not_sampled": 750}


@pytest.mark.parametrize(
    ("recipe", "error", "message"),
    [
        ({"filters": {"min_words": 999}}, DataError, "No record is left.*9 too_short"),
        ({"filters": {"min_word": 1}}, RecipeError, "Did you mean 'min_words'"),
        ({"filters": {"min_characters": 9, "max_characters": 3}}, RecipeError, "no record could"),
        ({"filters": {"languages": ["english"]}}, RecipeError, "'english' is not a language"),
        ({"filters": {"function": "keep"}}, RecipeError, "module:name"),
        ({"filters": {"function": "absent.mod:keep"}}, RecipeError, "beside the recipe"),
        ({"filters": {"function": "mine:kept"}}, RecipeError, "Did you mean 'keep'"),
        (
            {"filters": {"quality": {"good": ["a.jsonl"], "bad": ["b.jsonl"]}}},
            DataError,
            "bad has 1",
        ),
        ({"decontaminate": ["absent.jsonl"]}, RecipeError, "does not exist"),
        ({"decontaminate": ["empty.jsonl"]}, DataError, "empty.jsonl"),
        ({"decontaminate": ["broken.jsonl"]}, DataError, "broken.jsonl, line 2"),
        (
            {"decontaminate": [{"path": "b.jsonl", "field": "q"}]},
            DataError,
            "no field 'q' among text",
        ),
        (
            {"sources": [{"path": "a.jsonl", "weight": 1}, "b.jsonl"]},
            RecipeError,
            "sources.1 has no",
        ),
        ({"sources": [{"path": "a.jsonl", "weight": 1, "repeat": 2}]}, RecipeError, "remove one"),
        (
            {"sources": [{"path": "a.jsonl", "weight": 1}] * 2, "dedup": "exact"},
            DataError,
            "its share",
        ),
        ({"total_tokens": 1}, DataError, "too few for one record"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_published(run, direct, recipe, error, message):
    write_jsonl(direct.folder / "b.jsonl", ["one"])
    (direct.folder / "empty.jsonl").touch()
    (direct.folder / "broken.jsonl").write_text('{"text": "fine"}\n{"text": \n')
    (direct.folder / "mine.py").write_text("def keep(record): return True")
    with pytest.raises(error, match=message):
        run(PROSE.values(), **recipe)
    assert not direct.out.exists()


@pytest.mark.parametrize("option", [{"dedup_threshold": 0.9}, {"decontaminate_words": 8}])
def test_an_option_without_its_key_is_refused(run, option):
    with pytest.raises(RecipeError, match=f"`{next(iter(option))}` does nothing without"):
        run(documents(3), **option)
