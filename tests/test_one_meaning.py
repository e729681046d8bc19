"""Steps, translation and encoders read a row alike, and a key is its step."""

import json
import random
import re
from functools import partial

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tokenkiln
from tests import toy_translators as toys
from tests.chat_support import CALL, WEATHER, assistant, chat, chat_tokenizer, shown, turns, user  # noqa: F401
from tests.support import data_files, documents, read_jsonl, write_jsonl
from tests.test_pins import SST2
from tokenkiln.base.errors import DataError, RecipeError
from tokenkiln.chat.read.reader import ChatReader
from tokenkiln.chat.read.record_text import whole_text
from tokenkiln.chat.read.text_fields import Reach, texts_of
from tokenkiln.steps.user.messages import messages_of

S, Q, C, A, R = (f"MARK{name} says this" for name in "SQCAR")
LAYOUTS = [
    {"messages": [{"role": "system", "content": S}, *turns(Q, A)]},
    {"Messages": json.dumps(turns(Q, A)), "system": S},
    {"dialog": turns(Q, A)},
    {"dialog": json.dumps(turns(Q, A))},
    {"conversations": [{"from": "human", "value": Q}, {"from": "gpt", "value": A}], "system": S},
    {"conversations": [Q, A]},
    {
        "contents": [{"role": r, "parts": [{"text": t}]} for r, t in (("user", Q), ("model", A))],
        "systemInstruction": S,
    },
    {"instruction": Q, "input": C, "output": A},
    {"Question": Q, "Context": [{"title": S, "text": C}], "Answer": A},
    {"prompt": Q, "response": A, "reasoning": R, "history": [[S, C]]},
    {"question": Q, "choices": [C, R], "answer": A},
    {"user": Q, "assistant": A},
    {"prompt": turns(Q), "completion": [assistant(A)]},
]
PAIRS = [
    {"prompt": Q, "chosen": A, "rejected": R},
    {"chosen": turns(Q, A), "rejected": turns(Q, R), "prompt": Q},
    {
        "chosen": f"\n\nHuman: {Q}\n\nAssistant: {A}",
        "rejected": f"\n\nHuman: {Q}\n\nAssistant: {R}",
    },
    {"prompt": Q, "response_0": R, "response_1": A, "better_response_id": 1},
    {"messages": turns(Q, A), "rejected_response": R},
]
STRAYS = {
    "source": "MARKX forum",
    "note": "MARKX is a remark of several words",
    "meta": {"by": "MARKX"},
    "options": {"stop": "MARKX", "temperature": 0.7},
    "documents": [128006, 882],
    "article": 4711,
    "paragraph": {"id": "MARKX"},
    "a": "MARKX",
    "tags": ["MARKX"],
}


def marks(text):
    return set(re.findall(r"MARK\w|128006|4711|temperature", text))


@settings(max_examples=300)
@given(
    st.sampled_from([*LAYOUTS, *PAIRS]),
    st.sets(st.sampled_from(sorted(STRAYS))),
    st.randoms(use_true_random=False),
)
def test_what_is_seen_and_reached_is_what_is_trained_on(layout, strays, rng):
    cells = [*layout.items(), *((name, STRAYS[name]) for name in sorted(strays))]
    rng.shuffle(cells)
    row, reader = dict(cells), ChatReader("preference" if layout in PAIRS else "sft")
    trained = marks(json.dumps(reader.example(row, set()).data))
    assert trained == marks(json.dumps(layout))
    for each in (reader, ChatReader()):
        assert marks(whole_text(each.record(row))) == trained
        for reach in Reach:
            assert marks(" ".join(texts_of(row, each.text_columns(row, reach), reach))) == trained


def sft(direct, tokenizer, rows, **settings):
    write_jsonl(direct.folder / "a.jsonl", rows)
    recipe = {
        "flow": "sft",
        "sources": ["a.jsonl"],
        "tokenizer": tokenizer,
        "chat_template": "chatml",
    }
    return direct.call(**recipe | {"formats": ["npy", "jsonl"]} | settings)


@pytest.fixture
def tokenizer(chat_tokenizer):  # noqa: F811
    return chat_tokenizer


@pytest.mark.parametrize("layout", LAYOUTS)
def test_redact_reaches_all_that_is_trained_on(direct, tokenizer, layout):
    row = json.loads(json.dumps(layout | STRAYS).replace("says", "ann@example.org"))
    sft(direct, tokenizer, [row], steps=["redact"])
    [text] = shown(direct.out)
    assert "@" not in text and marks(text) == marks(json.dumps(layout))


@pytest.mark.parametrize("source", ["a.jsonl", {"path": "a.jsonl", "field": "dialog"}])
@pytest.mark.parametrize("spell", [list, json.dumps])
def test_turns_under_any_name_are_no_duplicates(direct, source, spell):
    rows = [{"source": "forum", "dialog": spell(turns(f"Q{n}", f"A{n}"))} for n in range(5)]
    write_jsonl(direct.folder / "a.jsonl", [*rows, rows[0]])
    assert direct.curate(source, "dedup") == rows
    assert direct.summary.sources[0].reading.layout == "conversations"


def test_a_lone_string_beside_nested_text_is_not_taken_for_the_text(direct):
    with pytest.raises(RecipeError, match=r"source, one in post.*`field`"):
        direct.curate(
            [{"source": "forum", "post": {"body": f"Text {n}"}} for n in range(3)], "dedup"
        )


@pytest.mark.parametrize("flow", ["sft", "curate"])
@pytest.mark.parametrize("column", ["response", "chosen"])
def test_decontaminate_sees_all_that_may_be_trained_on(direct, tokenizer, flow, column):
    question = "Which of these kilns is fired first, when both are cold and the clay is still wet?"
    write_jsonl(direct.folder / "eval.jsonl", [{"question": question}])
    clean = {"prompt": "Hi", "response": "One", "chosen": "Two", "rejected": "Three"}
    rows, steps = [clean | {column: question}, clean], [{"decontaminate": "eval.jsonl"}]
    if flow == "sft":
        kept = sft(direct, tokenizer, rows, steps=steps).records.kept
    else:
        kept = len(direct.curate(rows, *steps))
    assert kept == (2 if (flow, column) == ("sft", "chosen") else 1)


@pytest.mark.parametrize("method", ["exact", "near"])
def test_a_row_that_is_not_trained_on_takes_no_other_with_it(direct, tokenizer, method):
    row = {"prompt": documents(1, words=200)[0], "response": "The same answer"}
    summary = sft(direct, tokenizer, [row | {"label": False}, row | {"label": True}], dedup=method)
    assert (summary.records.kept, summary.records.dropped) == (1, {"undesirable": 1})


@pytest.mark.parametrize("missing", [{"label": None}, {}, {"label": ""}])
def test_an_unlabelled_row_among_labelled_ones_is_not_trained_on(direct, tokenizer, missing):
    rows = [chat("A?", "Yes") | {"label": True}, chat("B?", "No") | missing]
    assert sft(direct, tokenizer, rows).records.dropped == {"unlabelled": 1}
    source = {"path": "a.jsonl", "fields": {"label": "none"}}
    assert sft(direct, tokenizer, rows, sources=[source]).records.kept == 2


@pytest.mark.parametrize("with_tools", [True, False])
def test_the_nulls_that_arrow_adds_are_not_learnt(direct, tokenizer, with_tools):
    clock = json.loads(
        json.dumps([WEATHER, CALL]).replace("weather", "clock").replace("city", "zone")
    )
    rows = [
        {"messages": [user("Well?"), assistant("", tool_calls=[call])]}
        | ({"tools": [tool]} if with_tools else {})
        for tool, call in ((WEATHER, CALL), clock)
    ]
    sft(direct, tokenizer, rows)
    clean = data_files(direct.out)
    sft(direct, tokenizer, pa.Table.from_pylist(rows).to_pylist())
    assert data_files(direct.out) == clean


def test_a_null_that_is_meant_stays():
    call = {"type": "function", "function": {"name": "find", "arguments": {"limit": None}}}
    row = {"messages": [user("All?"), assistant("", tool_calls=[call])]}
    assert ChatReader("sft").example(row, set()).data == row


def test_a_curriculum_flattens_no_untrained_turn(direct, tokenizer):
    row = {"messages": [user("One?"), assistant("WRONG", train=False), *turns("Two?", "Right")]}
    shares = [{"path": "a.jsonl", "sft_rows": 0}]
    summary = sft(direct, tokenizer, [row], flow="curriculum", sources=[], conversations=shares)
    assert read_jsonl(direct.out / "pretrain/train/data-00000.jsonl") == [
        {"text": "One?\n\nTwo?\n\nRight"}
    ]
    assert summary.details["untrained_turns_left_out"] == 1


def test_curate_writes_one_text_column_that_the_next_flow_finds(direct, tiny_tokenizer):
    write_jsonl(direct.folder / "b.jsonl", [{"id": 1, "content": "Two"}])
    write_jsonl(direct.folder / "c.jsonl", [{"title": "T", "body": "Three"}])
    named = {"path": "c.jsonl", "field": "body"}
    rows = direct.curate(["One"], sources=["a.jsonl", "b.jsonl", named])
    assert rows == [{"text": "One"}, {"id": 1, "text": "Two"}, {"title": "T", "text": "Three"}]
    assert direct.summary.records.added == 0
    for sources, count in ((["a.jsonl", "b.jsonl", named], 3), ([named], 1)):
        direct.curate(["One"], sources=sources, formats=["parquet"])
        assert (
            direct.call(sources=["out"], tokenizer=tiny_tokenizer, output="next").records.kept
            == count
        )


def test_an_output_of_conversations_keeps_the_meaning_of_its_columns(direct, tokenizer):
    write_jsonl(direct.folder / "b.jsonl", [{"q": "Why?", "a": "So.", "response": "Stray"}])
    direct.curate({"path": "b.jsonl", "fields": {"prompt": "q", "response": "a"}})
    sft(direct, tokenizer, [], sources=["out"], output="next")
    assert read_jsonl(direct.folder / "next/train/data-00000.jsonl") == [chat("Why?", "So.")]


def test_an_output_states_no_reading_that_is_not_true_of_it(direct, tokenizer):
    write_jsonl(direct.folder / "b.jsonl", [{"prompt": Q, "better": A, "response": R}])
    named = {"path": "b.jsonl", "fields": {"response": "better"}}
    direct.curate([{"prompt": Q, "response": C}], sources=["a.jsonl", named])
    with pytest.raises(RecipeError, match=r"out.* different `fields`"):
        sft(direct, tokenizer, [], sources=["out"], output="next")
    step = {"template": {"template": "{{ better }}", "column": "response"}}
    direct.curate(named, step, keep_columns=["prompt", "response"])
    sft(direct, tokenizer, [], sources=["out"], output="next")
    assert read_jsonl(direct.folder / "next/train/data-00000.jsonl") == [chat(Q, A)]


def test_a_column_that_is_empty_at_first_may_be_the_text(direct):
    rows = [{"source": "forum", "body": None}] * 1200 + [{"source": "forum", "body": "Text"}]
    with pytest.raises(RecipeError, match=r"body.*`field`"):
        direct.curate(rows, "dedup")


def test_a_cell_that_spells_the_field_is_no_header(direct):
    (direct.folder / "a.csv").write_text("Problem,Channel\nLate,email\nBroken,text\nDear,phone\n")
    assert len(direct.curate({"path": "a.csv", "field": "text"})) == 3


FUNCTIONS = """
from tokenkiln.steps import annotate, expand, rewrite

@annotate(reads=["messages"])
def roles(row):
    return {"roles": [turn["role"] for turn in row["messages"]]}

@rewrite
def shout(row):
    row["messages"][-1]["content"] = "LOUD"
    return row

@rewrite
def go_on(row):
    return {"messages": [*row["messages"], {"role": "user", "content": "More?"}]}

@rewrite
def no_system(row):
    return {"messages": [turn for turn in row["messages"] if turn["role"] != "system"]}

@rewrite
def new_system(row):
    return {"messages": [{"role": "system", "content": "Rules"}, *no_system(row)["messages"]]}

@expand
def new_row(row):
    return [new_system(row)]

@expand
def twice(row):
    last = row["messages"][-1]
    return [{**row, "messages": [*row["messages"][:-1], last | {"content": n}]} for n in "12"]
"""


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_function_reads_and_writes_messages_in_any_layout(direct, layout):
    (direct.folder / "mine.py").write_text(FUNCTIONS)
    read = partial(messages_of, ChatReader())
    *before, last = read(layout)
    [row] = direct.curate([layout], {"use": "mine.py:roles"})
    assert row == layout | {"roles": [turn["role"] for turn in read(layout)]}
    [row] = direct.curate([layout], {"use": "mine.py:shout"})
    assert read(row) == [*before, last | {"content": "LOUD"}] and A not in json.dumps(row)
    [row] = direct.curate([layout], {"use": "mine.py:go_on"})
    assert read(row) == [*before, last, user("More?")]
    rows = direct.curate([layout], {"use": "mine.py:twice"})
    assert [read(row) for row in rows] == [[*before, last | {"content": n}] for n in "12"]


def test_a_pair_takes_new_texts_and_refuses_new_turns(direct):
    (direct.folder / "mine.py").write_text(FUNCTIONS)
    assert direct.curate(PAIRS[:1], {"use": "mine.py:shout"}) == [PAIRS[0] | {"chosen": "LOUD"}]
    with pytest.raises(DataError, match=r"line 1.*can't hold"):
        direct.curate(PAIRS[:1], {"use": "mine.py:go_on"})


def made(direct, tokenizer, row, function, flow="sft", **source):
    """The record that a flow trains on, after one of the FUNCTIONS."""
    (direct.folder / "mine.py").write_text(FUNCTIONS)
    steps, sources = [{"use": f"mine.py:{function}"}], [{"path": "a.jsonl", **source}]
    sft(direct, tokenizer, [row], flow=flow, steps=steps, sources=sources, formats=["jsonl"])
    return read_jsonl(direct.out / "train/data-00000.jsonl")[0]


RULES = {"role": "system", "content": "Rules"}


@pytest.mark.parametrize(
    ("row", "source", "expected"),
    [
        ({"messages": turns(Q, A), "system": S}, {}, chat(Q, A)),
        ({"messages": turns(Q), "response": A}, {}, chat(Q, A)),
        ({"messages": turns(C, R), "dialog": turns(Q, A)}, {"field": "dialog"}, chat(Q, A)),
        ({"q": Q, "a": A}, {"fields": {"prompt": "q", "response": "a"}}, chat(Q, A)),
        ({"instruction": Q, "output": A}, {"layout": "alpaca"}, chat(Q, A)),
        (
            {"prompt": turns(C, R, Q), "completion": [assistant(A)]},
            {},
            {"messages": [user(C), assistant(R, weight=0), *turns(Q, A)]},
        ),
        (
            {"conversations": [RULES | {"tools": [WEATHER]}, *turns(Q, A)]},
            {},
            chat(Q, A) | {"tools": [WEATHER]},
        ),
    ],
)
@pytest.mark.parametrize("function", ["new_system", "new_row"])
def test_new_turns_lose_nothing_else_of_a_row(direct, tokenizer, row, source, expected, function):
    is_whole = function == "new_row" and not source  # which leaves the other columns behind
    expected = {"messages": expected["messages"]} if is_whole else expected
    found = made(direct, tokenizer, row, function, **source)
    assert found == expected | {"messages": [RULES, *expected["messages"]]}


def test_a_function_can_remove_a_system_prompt_that_has_its_own_column(direct, tokenizer):
    assert made(direct, tokenizer, chat(Q, A) | {"system": S}, "no_system") == chat(Q, A)


def test_new_turns_leave_the_reference_answer(direct, tokenizer):
    row = {"question": Q, "solution": A, "answer": "4"}
    assert made(direct, tokenizer, row, "new_system", "prompts")["answer"] == "4"


@pytest.mark.parametrize("pair", [*PAIRS[:2], PAIRS[1] | chat(Q, A)])
def test_a_function_changes_the_pair_that_is_trained_on(direct, tokenizer, pair):
    plain = {"prompt": turns(Q), "chosen": [assistant(A)], "rejected": [assistant(R)]}
    found = made(direct, tokenizer, pair, "new_system", "preference")
    assert found == plain | {"prompt": [RULES, user(Q)]}
    found = made(direct, tokenizer, pair, "shout", "preference")
    assert found == plain | {"chosen": [assistant("LOUD")]}


def test_messages_are_there_beside_a_text_and_the_same_from_any_file(direct):
    (direct.folder / "mine.py").write_text(FUNCTIONS)
    for row in ({"instruction": Q, "output": A}, chat(Q, A), {"messages": json.dumps(turns(Q, A))}):
        [row] = direct.curate([row | {"text": C, "system": S}], {"use": "mine.py:roles"})
        assert row["roles"] == ["system", "user", "assistant"]


def test_a_column_in_openais_form_is_given_as_it_lies(direct):
    (direct.folder / "mine.py").write_text(FUNCTIONS)
    asked = user([{"type": "text", "text": Q}]) | {"sent": 1}
    row = {"prompt": Q, "messages": [asked, assistant(A)]}
    [found] = direct.curate([row], {"use": "mine.py:go_on"})
    assert found == row | {"messages": [*row["messages"], user("More?")]}


def test_a_text_that_a_step_made_is_not_passed_over(direct, tokenizer):
    write_jsonl(direct.folder / "a.jsonl", [{"title": "T", "body": "B"}])
    recipe = {"tokenizer": tokenizer, "steps": [{"template": "{{ title }} {{ body }}"}]}
    with pytest.raises(RecipeError, match="`field: text`"):
        direct.call(sources=[{"path": "a.jsonl", "field": "body"}], **recipe)
    direct.call(sources=[{"path": "a.jsonl", "field": "text"}], formats=["jsonl"], **recipe)
    assert read_jsonl(direct.out / "train/data-00000.jsonl") == [{"text": "T B"}]


@pytest.mark.parametrize(
    ("table", "key"),
    [
        ("sentence\nHello, world\nYes, sir\nNo, madam\n", "field"),
        ('"a","b"\n"r1","x y","z w"\n"r2","x q","z e"\n"r3","x r","z t"\n', "column_names"),
        ("Review,,\ngood stuff,x,y\nbad stuff,z,w\n", "field"),
        ("id,,,body\nx1,a,b,Hello there\nx2,c,d,Other one\n", "field"),
        ("Name, first;Review\nAnn, B;Good one\nBob, C;Bad one\n", "delimiter"),
    ],
)
def test_a_table_that_reads_in_two_ways_stops_the_run(direct, table, key):
    (direct.folder / "a.csv").write_text(table)
    with pytest.raises(DataError, match=f"`{key}`"):
        direct.curate("a.csv")


@pytest.mark.parametrize(
    "flow", ["pretrain", "sft", "preference", "unpaired", "prompts", "curriculum"]
)
def test_a_key_is_its_step_and_a_threshold_tokenises_nothing(direct, tokenizer, flow):
    texts = documents(90, words=25)
    rows = [
        {"prompt": texts[n], "chosen": texts[n + 30], "rejected": texts[n + 60]} for n in range(30)
    ]
    rows += [rows[0], rows[1] | {"rejected": "Other"}, rows[2] | {"prompt": texts[2] + " more"}]
    rows = [" ".join(row.values()) for row in rows] if flow == "pretrain" else rows
    write_jsonl(direct.folder / "eval.jsonl", [{"question": text} for text in texts[3:9]])
    recipe = {"flow": flow, "test_fraction": 0.2}
    if flow == "curriculum":
        recipe |= {"sources": [], "conversations": [{"path": "a.jsonl", "sft_fraction": 0.5}]}

    def run(**settings):
        if flow != "pretrain":
            return sft(direct, tokenizer, rows, **recipe | settings)
        source = write_jsonl(direct.folder / "a.jsonl", rows)
        return direct.call(sources=[source], tokenizer=tokenizer, **recipe | settings)

    def data():
        return {name: held for name, held in data_files(direct.out).items() if "-0000" in name}

    keys = {"decontaminate": ["eval.jsonl"], "filters": {"min_words": 40}, "dedup": "near"}
    by_key, files = run(**keys).records, data()
    length = [{"measure": ["words"]}, {"keep": {"words": {"min": 40}}}]
    by_step = run(steps=[{"decontaminate": "eval.jsonl"}, *length, {"dedup": "near"}]).records
    by_step.dropped["too_short"] = by_step.dropped.pop("words")
    assert (by_step, data()) == (by_key, files)
    assert {"contaminated", "too_short"} <= set(by_key.dropped)
    summary = run(**keys | {"filters": {"min_words": 60}})
    assert summary.stages["tokenize"].built == 0 and summary.records.kept < by_key.kept
    assert {"decontaminate", "filters", "dedup"} <= {step.key for step in summary.steps}


@pytest.mark.parametrize("flow", ["curate", "sft"])
def test_translate_is_a_step_among_others(direct, tokenizer, tmp_path_factory, flow):
    rng = random.Random(0)
    rows = [{"prompt": toys.sentence(rng), "response": toys.sentence(rng)} for _ in range(6)]
    translator = {
        "target_language": "sk",
        "model": toys.shared_nllb(tmp_path_factory),
        "devices": ["cpu"],
    }
    source = write_jsonl(direct.folder / "once.jsonl", rows)
    direct.call(flow="translate", sources=[source], formats=["jsonl"], output="alone", **translator)
    alone = read_jsonl(direct.folder / "alone/train/data-00000.jsonl")
    assert alone and all(row not in rows for row in alone)
    steps = [{"translate": translator}, "dedup", {"score": SST2}]
    if flow == "curate":
        found = direct.curate(rows * 2, *steps)
        assert [{name: row[name] for name in rows[0]} for row in found] == alone
    else:
        sft(direct, tokenizer, rows * 2, steps=steps, keep_columns=["score"])
        found = read_jsonl(direct.out / "train/data-00000.jsonl")
        assert sorted(str(row["messages"]) for row in found) == sorted(
            str(turns(*row.values())) for row in alone
        )
    assert all(0 <= row["score"] <= 1 for row in found)
    assert "machine-translated" in (direct.out / "README.md").read_text()
    assert tokenkiln.open(direct.out).manifest["translation"]["target_language"] == "slk_Latn"


def test_the_step_translates_the_text_that_is_trained_on(direct, tokenizer, tmp_path_factory):
    rng = random.Random(0)
    row = {"prompt": toys.sentence(rng), "text": toys.sentence(rng)}
    model = {"model": toys.shared_nllb(tmp_path_factory), "devices": ["cpu"]}
    steps = [{"translate": model | {"target_language": "sk"}}]
    [found] = direct.curate([row], *steps, flow="pretrain", tokenizer=tokenizer)
    assert found["text"] != row["text"]


def test_a_structure_is_a_context_only_by_the_recipe_and_else_the_run_says_so(direct, tokenizer):
    rows = [{"question": "How many?", "context": {"stock": 3}, "answer": "Three"}]
    [warning] = sft(direct, tokenizer, rows).warnings
    assert "context is not used" in warning and "stock" not in shown(direct.out)[0]
    sft(direct, tokenizer, rows, sources=[{"path": "a.jsonl", "fields": {"context": "context"}}])
    assert '{"stock":3}' in shown(direct.out)[0]


def test_translate_names_the_columns_that_it_cannot_choose_among(direct, tmp_path_factory):
    options = {
        "flow": "translate",
        "target_language": "sk",
        "model": toys.shared_nllb(tmp_path_factory),
    }
    with pytest.raises(RecipeError, match=r"a\.jsonl.*it has title, body.*`columns`"):
        direct.curate([{"title": "red cat", "body": "blue dog"}], **options)
    with pytest.raises(RecipeError, match="Did you mean 'body'"):
        direct.curate("a.jsonl", columns=["bdy"], **options)


@pytest.mark.parametrize("method", ["exact", "near"])
def test_rows_with_a_text_and_a_conversation_are_compared_by_both(direct, tiny_tokenizer, method):
    question = "Which of these kilns is fired first, when both are cold and the clay is still wet?"
    rows = [{"text": "Label", "prompt": prompt, "response": A} for prompt in (Q, question)]
    assert direct.curate(rows * 2, {"dedup": method}) == rows
    assert (
        direct.call(sources=["a.jsonl"], tokenizer=tiny_tokenizer, dedup=method).records.kept == 1
    )
    write_jsonl(direct.folder / "eval.jsonl", [{"question": question}])
    assert direct.curate(rows, {"decontaminate": "eval.jsonl"}) == rows[:1]


def test_a_function_that_changes_each_message_may_add_columns(direct):
    source = "from tokenkiln.steps import rewrite\n@rewrite\ndef f(row):\n    return "
    (direct.folder / "mine.py").write_text(source + "{'text': row['text'].upper(), 'done': True}")
    assert direct.curate([chat("a", "b")], {"use": "mine.py:f"}) == [
        chat("A", "B") | {"done": True}
    ]
