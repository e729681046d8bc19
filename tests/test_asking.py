"""`query` and `why`: every row's fate can be asked for, and agrees with the output."""

import json
import random
import shutil

import pytest

import tokenkiln
from tests import chat_support, wiki_dumps
from tests.chat_support import chat
from tests.support import command, documents, write_jsonl
from tokenkiln.ask import browse
from tokenkiln.ask.tables import Tables
from tokenkiln.ask.trail import Trail
from tokenkiln.ask.why import why
from tokenkiln.base.errors import RecipeError
from tokenkiln.cli.answers import print_fate

chat_tokenizer = chat_support.chat_tokenizer
STEPS = [
    {"regex": {"pattern": "kiln", "replacement": "oven"}},
    {"measure": ["words"]},
    {"keep": {"words": {"min": 3}}},
    "dedup",
]
ROWS = [
    {"text": "A hot kiln glows.", "stars": 5, "source": "mine"},
    {"text": "Short.", "stars": 1},
    {"text": "A hot oven glows.", "stars": 2.5, "tags": ["a"]},
    {"text": "Clay dries in the sun.", "stars": 4},
]


def tables_of(folder, **options):
    return Tables(tokenkiln.open(folder), **options)


def rows(tables, sql):
    return [tuple(row.values()) for row in tables.query(sql).to_pylist()]


def random_recipe(rng, folder, tokenizer):
    """And the text on each line. Every word is its row's own, but in the planted copies."""
    lines = {}
    for name in rng.sample(["a.jsonl", "b.csv", "c.jsonl"], rng.randint(1, 3)):
        texts = [
            " ".join(f"{name[0]}{n}w{at}" for at in range(rng.randint(1, 12))) for n in range(14)
        ]
        texts += [rng.choice([*texts, *filter(None, lines.values())]), texts[0]]
        rng.shuffle(texts)
        if name.endswith("csv"):
            (folder / name).write_text("text,n\n" + "".join(f"{text},1\n" for text in texts))
        else:
            path = write_jsonl(folder / name, texts)
            path.write_text("{broken\n" + path.read_text())
            lines[name, 1] = None
        lines |= {(name, line): text for line, text in enumerate(texts, 2)}
    steps = ["dedup", {"chunk": 30}, {"sample": {"fraction": 0.8}}]
    steps = [[step] for step in steps] + [[{"measure": ["words"]}, {"keep": {"words": {"min": 3}}}]]
    recipe = {
        "sources": sorted({name for name, _ in lines}),
        "steps": [step for group in rng.sample(steps, rng.randint(0, 4)) for step in group],
        "shard_bytes": rng.choice([1024, 2**20]),
        "max_bad_fraction": 1,
    }
    if rng.random() < 0.4:
        return recipe | {
            "flow": "curate",
            "formats": [rng.choice(["jsonl", "parquet", "hf"])],
        }, lines
    recipe["sources"] = [{"path": name, "repeat": rng.randint(1, 2)} for name in recipe["sources"]]
    recipe |= rng.choice([{}, {"total_tokens": 200}, {"test_fraction": 0.3}])
    formats = [rng.choice(["npy", "jsonl", "parquet"])]
    return recipe | {"tokenizer": tokenizer, "formats": formats}, lines


@pytest.mark.parametrize("seed", range(8))
def test_why_agrees_with_the_output_and_each_origin_holds_its_text(direct, tiny_tokenizer, seed):
    recipe, lines = random_recipe(random.Random(seed), direct.folder, tiny_tokenizer)
    summary = direct.call(**recipe)
    with tables_of(direct.out) as tables:
        kept = rows(tables, "select file, line, split, record, text from kept")
        assert len(kept) == sum(split["records"] for split in summary.splits.values())
        assert all(text.strip() in lines[file, line] for file, line, _, _, text in kept)
        counted = dict(rows(tables, "select reason, count(*) from dropped group by all"))
        assert counted == summary.records.dropped
        for file, line, text in rows(tables, "select file, line, text from dropped"):
            assert text.strip() in (lines[file, line] or "{broken")
        for (file, line), text in lines.items():
            fate = why(tables, file, line)
            records = sorted(row[2:4] for row in kept if row[:2] == (file, line))
            assert [(fate.split, record) for record in fate.records] == records
            assert (fate.fate, bool(fate.reason)) == ("kept", False) if records else fate.reason
            assert fate.fate == ("kept" if records else "dropped")
            if fate.reason == "duplicate":
                other, _, number = fate.match.rpartition(":")
                assert fate.drops[-1].text.strip() in lines[other, int(number)]
            assert (text is None) == (fate.reason == "bad_row")


@pytest.mark.parametrize("name", ["megatron", "nanotron", "llmc", "cortex"])
def test_a_trainers_own_files_are_decoded(direct, tiny_tokenizer, name):
    write_jsonl(direct.folder / "a.jsonl", texts := documents(20))
    direct.call(sources=["a.jsonl"], tokenizer=tiny_tokenizer, formats=[name], files_per_split=2)
    found = tokenkiln.open(direct.out).query("select text from kept order by line")
    assert found["text"].to_pylist() == texts


@pytest.mark.parametrize(("flow", "name"), [("prompts", "trl"), ("preference", "parquet")])
def test_a_conversations_text_is_its_turns(direct, chat_tokenizer, flow, name):
    write_jsonl(
        direct.folder / "a.jsonl", [{"prompt": "Hot?", "chosen": "Yes.", "rejected": "No."}]
    )
    recipe = {"tokenizer": chat_tokenizer, "chat_template": "chatml", "formats": [name]}
    direct.call(flow=flow, sources=["a.jsonl"], **recipe)
    [text] = tokenkiln.open(direct.out).query("select text from kept")["text"].to_pylist()
    rejected = "\nassistant (rejected): No." * (flow == "preference")
    assert text == f"user: Hot?\nassistant: Yes.{rejected}"


def test_blocks_are_decoded_as_far_as_they_go(direct, tiny_tokenizer):
    write_jsonl(direct.folder / "a.jsonl", texts := documents(20))
    recipe = {"formats": ["hf"], "block_tokens": 7, "files_per_split": 3}
    direct.call(sources=["a.jsonl"], tokenizer=tiny_tokenizer, **recipe)
    with tables_of(direct.out) as tables:
        *whole, (line, last) = rows(tables, "select line, text from kept order by record")
    assert [text for _, text in whole] == [texts[line - 1] for line, _ in whole]
    assert texts[line - 1].startswith(last.rstrip("\ufffd"))


@pytest.mark.parametrize("flow", ["sft", "preference", "prompts"])
def test_cortexs_conversations_are_decoded(direct, chat_tokenizer, flow):
    pairs = [{"prompt": f"Pot {n}?", "chosen": "Yes. " * n, "rejected": "No."} for n in (1, 2, 90)]
    chats = [chat(pair["prompt"], pair["chosen"]) for pair in pairs]
    write_jsonl(direct.folder / "a.jsonl", pairs if flow == "preference" else chats)
    recipe = {"tokenizer": chat_tokenizer, "chat_template": "cortex", "formats": ["cortex"]}
    direct.call(
        flow=flow, sources=["a.jsonl"], **recipe | {"packing": True} if flow == "sft" else recipe
    )
    found = tokenkiln.open(direct.out).query("select text from kept order by line")
    for text, pair in zip(found["text"].to_pylist(), pairs, strict=True):
        assert pair["prompt"] in text and text.count("Yes.") == pair["chosen"].count("Yes.")


@pytest.mark.parametrize("name", ["dump.xml", "dump.xml.bz2"])
def test_an_articles_origin_is_the_line_of_its_page(direct, name):
    pages = wiki_dumps.rivers(30)
    pages[3], pages[17] = wiki_dumps.page(4, "", redirect=True), wiki_dumps.page(18, "")
    xml = wiki_dumps.plain(pages)
    (direct.folder / name).write_bytes(wiki_dumps.multistream(pages) if "bz2" in name else xml)
    direct.curate(name, shard_bytes=1024)
    starts = [n for n, line in enumerate(xml.splitlines(), 1) if b"<page>" in line]
    with tables_of(direct.out) as tables:
        kept = rows(tables, "select id, line from kept")
        assert len(kept) == 28 and all(line == starts[int(id) - 1] for id, line in kept)
        reasons = [why(tables, name, starts[n]).reason for n in (3, 17, 29)]
    assert reasons == ["redirect", "blank", None]


def test_files_of_one_name_have_their_own_fates(direct, tmp_path_factory):
    data = tmp_path_factory.mktemp("data")
    texts = {"en": "Short.", "fi": "Savi kuivuu auringossa."}
    files = [write_jsonl(data / name / "a.jsonl", [text]) for name, text in texts.items()]
    direct.call(flow="curate", sources=files, steps=STEPS)
    with tables_of(direct.out) as tables:
        assert rows(tables, "select source, file from kept") == [("fi/a.jsonl", "fi/a.jsonl")]
        assert [why(tables, str(file), 1).fate for file in files] == ["dropped", "kept"]
    direct.call(flow="curate", sources=files[:1])
    with tables_of(direct.out) as tables, pytest.raises(RecipeError, match="read no file"):
        why(tables, str(files[1]), 1)
    write_jsonl(files[0], ["Clay.", texts["fi"]])
    direct.call(flow="curate", sources=files[:1], steps=[{"dedup": {"against": files[1:]}}])
    with tables_of(direct.out) as tables:
        assert rows(tables, "select file, match from dropped") == [("en/a.jsonl", "fi/a.jsonl:1")]


def test_the_commands_answer_in_json_and_in_words(direct):
    direct.curate(ROWS, *STEPS)
    sql = "select line, step, reason, match, text, words, stars, tags from dropped order by line"
    first, second = json.loads(command("query", direct.out, sql, "--json").stdout)
    assert list(first.values()) == [2, "steps.2", "words", None, "Short.", 1, 1, None]
    assert (second["match"], second["stars"], second["tags"]) == ("a.jsonl:1", 2.5, ["a"])
    fate = json.loads(command("why", direct.out, f"{direct.folder}/a.jsonl:1", "--json").stdout)
    assert [fate[key] for key in ("fate", "split", "records", "reason")] == [
        "kept",
        "train",
        [0],
        None,
    ]
    regex, measure, *_ = fate["steps"]
    assert (regex["changed"][0]["after"], measure["measured"]) == (
        "A hot oven glows.",
        {"words": 4},
    )


def test_kept_has_the_rows_columns_and_needs_the_output_alone(direct, tmp_path_factory):
    direct.curate(ROWS, *STEPS)
    shutil.rmtree(direct.workspace)
    moved = direct.out.rename(tmp_path_factory.mktemp("it's [moved]") / "a=b")
    with tables_of(moved) as tables:
        found = rows(
            tables, "select line, row_source, stars, words from kept where text != 'dropped'"
        )
        assert found == [(1, "mine", 5, 4), (4, None, 4, 5)]
        assert why(tables, "a.jsonl", 4).records == [1]
        with pytest.raises(RecipeError, match="--workspace"):
            tables.query("from dropped")
        with pytest.raises(RecipeError, match="describe kept"):
            tables.query("select absent from kept")


def test_dropped_output_answers_as_the_workspace_does(direct):
    direct.curate(ROWS, *STEPS, dropped_output="gone")
    sql = "select source, file, line, step, reason, match, text, words, stars from dropped"
    with tables_of(direct.out) as tables:
        expected = rows(tables, sql)
    shutil.rmtree(direct.workspace / "cache")
    for folder in (direct.out, direct.folder / "gone"):
        with tables_of(folder) as tables:
            assert rows(tables, sql) == expected
            assert why(tables, "a.jsonl", 3).match == "a.jsonl:1"


def test_a_changed_source_is_never_quoted_as_the_runs(direct):
    direct.curate(ROWS, *STEPS)
    write_jsonl(direct.folder / "a.jsonl", ROWS[::-1])
    with tables_of(direct.out) as tables:
        assert rows(tables, "select line, text from dropped") == [(2, None), (3, None)]
        assert "changed" in tables.warnings[0]
        assert why(tables, "a.jsonl", 2).reason == "words"
        for file, line in (("b.jsonl", 1), ("a.jsonl", 5)):
            with pytest.raises(RecipeError, match=file):
                why(tables, file, line)


def test_a_contaminated_row_names_the_item_that_it_holds(direct):
    items = [" ".join(f"item{n}word{at}" for at in range(14)) for n in range(300)]
    write_jsonl(direct.folder / "exam.jsonl", items)
    write_jsonl(direct.folder / "quiz.jsonl", ["Which kiln is the hottest of all?"])
    texts = ["Clay.", f"See: {items[290].upper()}", "Well, which kiln is the hottest of all?"]
    direct.curate(texts, {"decontaminate": ["exam.jsonl", "quiz.jsonl"]}, shard_bytes=16384)
    with tables_of(direct.out) as tables:
        long, short = rows(tables, "select match, shared_words from dropped order by line")
    assert long[0] == "exam.jsonl:291" and long[1] in items[290] and long[1].count(" ") == 12
    assert short == ("quiz.jsonl:1", "which kiln is the hottest of all")


def test_a_duplicate_names_its_match_in_another_source(direct):
    write_jsonl(direct.folder / "old.jsonl", ["Clay.", "Glaze."])
    direct.curate(["Glaze.", "Kiln.", "Kiln."], {"dedup": {"against": ["old.jsonl"]}})
    found = tokenkiln.open(direct.out).query("select match from dropped order by line")
    assert found["match"].to_pylist() == ["old.jsonl:2", "a.jsonl:2"]


def test_a_row_is_followed_through_a_chain_of_outputs(direct):
    direct.curate(ROWS, *STEPS)
    steps = [{"keep": {"stars": {"min": 5}}}]
    direct.call(flow="curate", sources=["out"], steps=steps, output="second")
    with tables_of(direct.folder / "second") as tables:
        assert rows(tables, "select file, line from dropped") == [("a.jsonl", 4)]
        fates = [why(tables, "a.jsonl", line) for line in (1, 2, 4)]
    assert [fate.reason for fate in fates] == [None, "words", "stars"]
    assert fates[1].dropped_in == str(direct.out)


def test_a_curriculum_and_its_parts_can_be_asked(direct, chat_tokenizer):
    write_jsonl(direct.folder / "text.jsonl", [*documents(9), "ok"])
    chats = [*(chat(f"Is pot {n} fired?", "Yes.") for n in range(5)), chat("Why? " * 900, "So.")]
    write_jsonl(direct.folder / "chats.jsonl", chats)
    recipe = {"tokenizer": chat_tokenizer, "chat_template": "chatml", "max_tokens": 200}
    recipe |= {"sources": ["text.jsonl"], "filters": {"min_words": 2}, "test_fraction": 0}
    summary = direct.call(flow="curriculum", conversations=[{"path": "chats.jsonl"}], **recipe)
    with tables_of(direct.out) as tables:
        counted = dict(rows(tables, "select reason, count(*) from dropped group by all"))
        assert counted == summary.records.dropped
        long, fate = why(tables, "chats.jsonl", 6), why(tables, "chats.jsonl", 1)
        assert (long.reason, long.drops[0].measures["tokens"] > 200) == ("too_long", True)
        assert long.drops[0].text.startswith("user: Why?")
        runs = browse.loss(tables, fate.split, fate.records[0])[""]
        assert [text for text, has_loss in runs if has_loss] == ["Yes.<|im_end|>"]
    with tables_of(direct.out / "sft") as tables:
        assert rows(tables, "select line from kept where text like '%pot 3%'") == [(4,)]
        assert why(tables, "chats.jsonl", 6).reason == "too_long"


def test_chats_that_a_mixture_left_out_can_be_asked_for(direct, chat_tokenizer):
    rows = [{"q": f"Is pot {n} fired?", "a": "Yes."} for n in range(20)]
    write_jsonl(direct.folder / "a.jsonl", rows)
    write_jsonl(
        direct.folder / "b.jsonl", [chat("Hot?", "Yes."), chat("Hot?", "Yes.", "Now?", "No.")]
    )
    sources = [{"path": "a.jsonl", "fields": {"prompt": "q", "response": "a"}}, "b.jsonl"]
    recipe = {"tokenizer": chat_tokenizer, "chat_template": "chatml", "replace": {"pot": "vase"}}
    summary = direct.call(
        flow="sft", sources=sources, total_tokens=300, test_fraction=0.3, **recipe
    )
    found = tokenkiln.open(direct.out).query("select file, text, tokens from dropped").to_pylist()
    assert len(found) == summary.records.dropped["not_sampled"]
    assert found[0]["text"].startswith("user: Is vase") and found[0]["tokens"] > 9


def test_a_page_can_filter_search_and_move_a_cut(direct, tiny_tokenizer):
    write_jsonl(direct.folder / "a.jsonl", ["Pot " * n + f"({n}" for n in range(9)])
    direct.call(sources=["a.jsonl"], steps=STEPS[1:3], tokenizer=tiny_tokenizer)
    with tables_of(direct.out) as tables:
        assert [
            row["line"] for row in browse.page(tables, "kept", browse.Filter(search="pOT (4"))
        ] == [5]
        bars = browse.histogram(tables, "words", browse.Filter())
        assert [(bar["low"], bar["dropped"], bar["kept"]) for bar in bars[1:3]] == [
            (2, 1, 0),
            (3, 0, 1),
        ]
        [(measure, cut)] = browse.cuts(tables)
        assert cut.recipe_line(5.0) == "keep: {words: {min: 5}}"
        for table, bound, count in (("kept", 5, 2), ("dropped", 2, 1)):
            [moved] = browse.totals(tables, table, browse.moved(measure, cut, bound)[table])
            assert moved["rows"] == count and moved["tokens"] > 0


def test_a_trail_can_name_nothing_that_runs(direct):
    direct.curate(ROWS)
    [path] = (direct.workspace / "trails").iterdir()
    header = path.read_bytes().partition(b"\n")[0]
    assert Trail.from_bytes(path.read_bytes())
    assert Trail.from_bytes(header + b"\ncos\ngetpid\n(tR.") is None


def test_a_step_is_told_once_though_its_operations_ran_in_a_worker(project):
    project.curate(ROWS, *STEPS)
    fate = why(tables_of(project.out), "a.jsonl", 3)
    assert [step.name for step in fate.steps] == ["regex", "measure", "keep", "dedup"]


def test_why_explains_a_drop_by_the_mix_and_points_to_a_rows_first_line(
    direct, tiny_tokenizer, capsys
):
    (direct.folder / "a.txt").write_text("".join(f"Pot {n}\nis hot.\n\n" for n in range(9)))
    source = {"path": "a.txt", "text_unit": "paragraph"}
    direct.call(sources=[source], tokenizer=tiny_tokenizer, total_tokens=30)
    with tables_of(direct.out) as tables:
        [(line,)] = rows(tables, "select min(line) from dropped")
        print_fate(why(tables, "a.txt", line))
        with pytest.raises(RecipeError, match=f"The row before that begins on line {line}"):
            why(tables, "a.txt", line + 1)
    assert "more tokens than its share" in capsys.readouterr().out


@pytest.mark.parametrize("refreshed", ["x y x z", "x x y z", "two two three", "x y y z", "x y x"])
def test_a_chain_is_not_answered_from_a_later_version_of_its_first_output(direct, refreshed):
    direct.curate(["one", "two", "two", "three"], "dedup")
    steps = [{"keep": {"text": {"matches": "o"}}}]
    direct.call(flow="curate", sources=["out"], steps=steps, output="second")
    direct.curate(refreshed.split(), "dedup")
    with tables_of(direct.folder / "second") as tables:
        assert why(tables, "a.jsonl", 2).records == [1]
        with pytest.raises(RecipeError, match="out has changed since"):
            why(tables, "a.jsonl", 3)
        if refreshed in ("x y x z", "x y y z"):  # the same index, so the origins hold
            assert rows(tables, "select line from dropped") == [(4,)]
        else:
            with pytest.raises(RecipeError, match="out has changed since"):
                rows(tables, "select line from dropped")
