"""A row is trained on as it is meant, or the run says that it was not."""

import json

import pandas as pd
import pytest

from tests import chat_support
from tests.chat_support import (
    CALL,
    TOOL_CHAT,
    WEATHER,
    assistant,
    chat,
    records,
    run,
    shown,
    turns,
    user,
)
from tests.support import read_jsonl, write_jsonl
from tokenkiln.base.errors import RecipeError
from tokenkiln.chat.read.column_names import Meanings
from tokenkiln.chat.read.reader import ChatReader
from tokenkiln.chat.read.text_fields import Reach, change_row, texts_of
from tokenkiln.records.quoting import without_quotes
from tokenkiln.records.rows import BadRow, Dropped

chat_tokenizer = chat_support.chat_tokenizer
CORTEX = {"chat_template": "cortex"}
NAN = float("nan")
SYSTEM = {"role": "system", "content": "Brief."}
SCHEMA = WEATHER["function"]["parameters"]
ABOUT = {"name": "weather", "description": "Today's weather."}
CITY = {"city": "Oulu"}


def read(row):
    return ChatReader("sft").example(row, set()).data


def in_parts(role, key, *parts):
    return {"role": role, key: list(parts)}


SERVICES = {
    "anthropic": {
        "system": [{"type": "text", "text": "Brief."}],
        "tools": [ABOUT | {"input_schema": SCHEMA}],
        "messages": [
            user("Cold?"),
            assistant([{"type": "tool_use", "id": "1", "name": "weather", "input": CITY}]),
            user([{"type": "tool_result", "tool_use_id": "1", "content": "-12"}]),
            assistant([{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "Very."}]),
        ],
    },
    "bedrock": {
        "schemaVersion": "bedrock-conversation-2024",
        "system": [{"text": "Brief."}],
        "toolConfig": {"tools": [{"toolSpec": ABOUT | {"inputSchema": {"json": SCHEMA}}}]},
        "messages": [
            user([{"text": "Cold?"}]),
            assistant([{"toolUse": {"toolUseId": "1", "name": "weather", "input": CITY}}]),
            user([{"toolResult": {"toolUseId": "1", "content": [{"text": "-12"}]}}]),
            assistant(
                [{"reasoningContent": {"reasoningText": {"text": "Hm."}}}, {"text": "Very."}]
            ),
        ],
    },
    "gemini": {
        "systemInstruction": in_parts("system", "parts", {"text": "Brief."}),
        "tools": [{"functionDeclarations": [WEATHER["function"]]}],
        "contents": [
            in_parts("user", "parts", {"text": "Cold?"}),
            in_parts("model", "parts", {"functionCall": {"name": "weather", "args": CITY}}),
            in_parts("user", "parts", {"functionResponse": {"response": "-12"}}),
            in_parts("model", "parts", {"text": "Hm.", "thought": True}, {"text": "Very."}),
        ],
    },
    "responses": {
        "tools": [{"type": "function"} | WEATHER["function"]],
        "messages": [
            SYSTEM,
            user([{"type": "input_text", "text": "Cold?"}]),
            {
                "type": "function_call",
                "call_id": "1",
                "name": "weather",
                "arguments": json.dumps(CITY),
            },
            {"type": "function_call_output", "call_id": "1", "output": "-12"},
            {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm."}]},
            assistant([{"type": "output_text", "text": "Very."}]),
        ],
    },
    "hermes": {
        "tools": json.dumps([WEATHER]),
        "conversations": [
            {"from": "system", "value": "Brief."},
            {"from": "human", "value": "Cold?"},
            {"from": "gpt", "value": f"<tool_call>\n{json.dumps(CALL['function'])}\n</tool_call>"},
            {"from": "tool", "value": "<tool_response>\n-12\n</tool_response>"},
            {"from": "gpt", "value": "Hm.</think>Very."},
        ],
    },
}
GOOD, BAD = assistant("good"), assistant("bad")
PAIRS = {
    "trl": {"prompt": "q", "chosen": "good", "rejected": "bad"},
    "swift": {"messages": turns("q", "good"), "rejected_response": "bad"},
    "swift-messages": {"messages": turns("q", "good"), "rejected_messages": turns("q", "bad")},
    "swift-query": {"Query": "q", "Response": "good", "Rejected_Response": "bad"},
    "openai": {
        "input": {"messages": [user("q")], "tools": []},
        "preferred_output": [GOOD],
        "non_preferred_output": [BAD],
    },
    "bedrock": {
        "messages": [
            user([{"text": "q"}]),
            in_parts(
                "assistant",
                "candidates",
                {"content": [{"text": "bad"}], "preferenceLabel": "non-preferred"},
                {"content": [{"text": "good"}], "preferenceLabel": "preferred"},
            ),
        ]
    },
    "gemini": {
        "contents": [in_parts("user", "parts", {"text": "q"})],
        "completions": [
            {"score": score, "completion": in_parts("model", "parts", {"text": text})}
            for score, text in enumerate(["bad", "good"])
        ],
    },
    "nemo": {
        "context": [user("q")],
        "completions": [{"rank": 1, "completion": [BAD]}, {"rank": 0, "completion": [GOOD]}],
    },
    "transcript": {"prompt": "\n\nHuman: q\n\nAssistant:", "chosen": "good", "rejected": "bad"},
    "printed": {"prompt": repr([user("q")]), "chosen": repr(GOOD), "rejected": repr([BAD])},
}


@pytest.mark.parametrize("name", SERVICES)
def test_each_services_tool_use_is_one_conversation(name):
    data = read(SERVICES[name])
    data["messages"][2]["tool_calls"][0].pop("id", None)
    data["messages"][3].pop("tool_call_id", None)
    messages = [SYSTEM, *TOOL_CHAT["messages"][:3], assistant("Very.", reasoning_content="Hm.")]
    assert data == {"messages": messages, "tools": [WEATHER]}


@pytest.mark.parametrize("name", PAIRS)
def test_each_layout_of_a_pair_is_read_and_sft_takes_the_preferred_side(name):
    expected = {"prompt": [user("q")], "chosen": [GOOD], "rejected": [BAD]}
    assert ChatReader("preference").example(PAIRS[name], set()).data == expected
    assert read(PAIRS[name]) == chat("q", "good")


@pytest.mark.parametrize("name", PAIRS)
def test_walking_finds_a_pairs_texts_and_nothing_else(name):
    row = PAIRS[name]
    columns = ChatReader().text_columns(row)
    assert set(texts_of(row, columns)) - {""} == {"q", "good", "bad"}
    changed = ChatReader("preference").example(change_row(row, columns, str.upper), set()).data
    assert [own[0]["content"] for own in changed.values()] == ["Q", "GOOD", "BAD"]


@pytest.mark.parametrize("name", sorted(SERVICES.keys() - {"hermes"}))
def test_each_reach_takes_in_more_of_a_conversation(name):
    row = SERVICES[name]
    found = [set(texts_of(row, ChatReader().text_columns(row, own), own)) for own in Reach]
    assert found[0] == {"Brief.", "Cold?", "Hm.", "Very."}
    assert found[1] - found[0] == {"-12"}
    assert found[2] >= {"Oulu", "Today's weather.", *found[1]}
    assert not found[2] & {"user", "assistant", "model", "tool_use", "1"}


def test_walking_follows_fields_and_reaches_arguments_of_any_name():
    row = {"Frage": "q", "deep": {"a": "a", "id": "x"}, "ok": "true"}
    fields = Meanings(prompt="frage", response="deep.a", label="ok")
    assert texts_of(row, ChatReader(fields=fields).text_columns(row)) == ["q", "a"]
    call = {"function": {"name": "f", "arguments": json.dumps({"from": "é", "id": "b"})}}
    row = {"messages": [assistant("", tool_calls=[call])]}
    assert {"é", "b"} <= set(texts_of(row, ["messages"], Reach.EVERYTHING))


@pytest.mark.parametrize(
    "flag", [{"train": False}, {"training": "false"}, {"masked": True}, {"step_loss_mask": 0}]
)
def test_any_trainers_flag_takes_the_loss_off_a_turn(flag):
    messages = read({"messages": [user("a"), assistant("b", **flag), *turns("c", "d")]})["messages"]
    assert [message.get("weight") for message in messages] == [None, 0, None, None]


@pytest.mark.parametrize(
    ("row", "question", "answer"),
    [
        ({"question": "q", "answer": True, "passage": "p"}, "q\np", "true"),
        ({"question": "q", "answer": "a", "context": ["p", "r"]}, "q\np\nr", "a"),
        ({"question": "q", "answer": "a", "Contexts": "['p' 'r']"}, "q\np\nr", "a"),
        ({"instruction": "do", "question": "q", "output": "a"}, "do\nq", "a"),
        ({"question": "q", "answer": 1, "choices": ["1", "7"]}, "q\nA. 1\nB. 7", "B"),
        ({"question": "q", "answer": "7", "options": '["1", "7"]'}, "q\nA. 1\nB. 7", "7"),
        (
            {
                "question": "q",
                "answerKey": "2",
                "choices": {"text": ["x", "y"], "label": ["1", "2"]},
            },
            "q\n1. x\n2. y",
            "2",
        ),
        ({"instruction": "q", "input": NAN, "output": "a", "system": NAN}, "q", "a"),
        ({"instruction": "0/0?", "input": "nan", "output": "NaN"}, "0/0?", "NaN"),
        ({"messages": repr(turns("it's", 'a "b"')).replace("}, {", "}\n {")}, "it's", 'a "b"'),
        (
            {"messages": [user(["Read this.", "Then stop."]), GOOD]},
            "Read this.\nThen stop.",
            "good",
        ),
        (chat("q", "End with `</think>`.") | {"image": "python:3.11"}, "q", "End with `</think>`."),
        ({"prompt": "q", "completions": ["x", "y"], "labels": [True, True]}, "q", "x\ny"),
    ],
)
def test_a_row_is_read_as_it_is_meant(row, question, answer):
    assert read(row) == chat(question, answer)


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ({"prompt": "q", "completion": "a", "label": False}, "undesirable"),
        (chat("q", "a") | {"kto_tag": "False"}, "undesirable"),
        ({"prompt": "q", "completions": ["x", "y"], "labels": [True, False]}, "undesirable"),
        (chat("<image>What is it?", "a") | {"images": ["cat"]}, "media"),
        (chat("What is it?", "a") | {"image": "cat.JPG"}, "media"),
        (chat([{"type": "image_url", "image_url": {"url": "u"}}], "a"), "media"),
        (chat([{"image": {"format": "png"}}, {"text": "q"}], "a"), "media"),
        (chat("q", " ", "q", "a"), "empty_answer"),
        ({"instruction": "q", "output": NAN}, "empty_answer"),
        ({"prompt": "q", "chosen": "", "rejected": "b"}, "empty_answer"),
        ({"instruction": NAN, "output": "a"}, "blank"),
        (
            {
                "messages": [
                    user("q"),
                    assistant("", function_call={"name": "f", "arguments": '{"a'}),
                ]
            },
            "broken_tool_call",
        ),
        (
            {
                "messages": [
                    user("q"),
                    assistant("ab", train_detail=[{"train": True}, {"train": False}]),
                ]
            },
            "partly_trained_turn",
        ),
    ],
)
def test_a_row_that_would_mislead_is_dropped_by_name(row, reason):
    with pytest.raises(Dropped, match=reason):
        read(row)


def test_results_take_the_order_of_their_calls():
    calls = [CALL | {"id": name} for name in "ab"]
    results = [{"role": "tool", "content": name, "tool_call_id": name} for name in "ba"]
    row = {"messages": [user("q"), assistant("", tool_calls=calls), *results, GOOD]}
    assert [message["content"] for message in read(row)["messages"][2:4]] == ["a", "b"]


@pytest.mark.parametrize(
    "row",
    [
        {"messages": [{"role": "Heron", "content": "x"}]},
        {"messages": "Heron"},
        {"messages": [user([{"type": "Heron"}])]},
        {"messages": [assistant("", tool_calls=[{"Heron": 1}])]},
        {"prompt": "q", "response_0": "a", "response_1": "b", "winner": "Heron"},
        {"prompt": "[{'role': 'user', 'content': 'Heron", "response": "a"},
        {"We spoke of Heron, and at length": 1},
    ],
)
def test_no_reason_quotes_its_row(row):
    with pytest.raises(BadRow) as refusal:
        read(row)
    assert "Heron" not in without_quotes(str(refusal.value))


def test_a_templates_error_quotes_no_row_either(direct, chat_tokenizer):
    source = (
        "{% for m in messages %}{{ raise_exception(m.content) if 'H' in m.content }}"
        "{{ m.content }}</s>{% endfor %}"
    )
    (direct.folder / "t.jinja").write_text(source)
    rows = [chat("q", "a"), chat("Heron", "a")]
    run(direct, chat_tokenizer, rows, chat_template="t.jinja", max_bad_fraction=1)
    (rejected,) = read_jsonl(direct.out / "rejected.jsonl")
    assert rejected["reason"] == "the chat template refuses it: «…»"


def test_only_the_completion_of_a_prompt_with_turns_is_trained(direct, chat_tokenizer):
    run(direct, chat_tokenizer, [{"prompt": turns(*"abc"), "completion": [GOOD]}], **CORTEX)
    assert shown(direct.out) == ["<user>a</s><assistant>b</s><user>c</s><assistant>«good</s>»"]


def test_rows_that_went_through_pandas_give_the_clean_files_records(direct, chat_tokenizer):
    rows = [
        TOOL_CHAT,
        {"instruction": "q", "output": "a"},
        {"instruction": "q", "input": "i", "output": "b"},
    ]
    run(direct, chat_tokenizer, rows)
    expected = sorted(records(direct.out))
    frame = pd.DataFrame(rows)
    frame.to_csv(direct.folder / "rows.csv", index=False, na_rep="nan")
    frame[:1].to_parquet(direct.folder / "rows.parquet")
    again = pd.concat([pd.read_parquet(direct.folder / "rows.parquet"), frame[1:]])
    again.to_csv(direct.folder / "arrays.csv", index=False)
    for source in ("rows.csv", "arrays.csv"):
        run(direct, chat_tokenizer, [], sources=[source])
        assert sorted(records(direct.out)) == expected


def test_the_summary_says_how_a_source_was_read(direct, chat_tokenizer):
    row = {"Question": "q", "answer": "a", "id": "x1", "n": 1, "hint": "Think of all the clay."}
    summary = run(direct, chat_tokenizer, [row])
    assert summary.sources[0].reading.model_dump() == {
        "layout": "prompt_response",
        "columns": {"prompt": "Question", "response": "answer"},
        "unused": ["hint", "id"],
    }
    assert "the text in hint is not used" in summary.warnings[0]


def test_fields_name_the_columns_and_a_misspelt_one_is_an_error(direct, chat_tokenizer):
    row = {"prompt": "no", "ask": "q", "out": {"text": "a"}, "doc": "d", "why": "r", "role": "s"}
    fields = {"prompt": "ask", "response": "out.text", "context": "doc", "reasoning": "why"}
    source = {"path": "rows.jsonl", "fields": fields | {"system": "role", "label": "ok"}}
    rows = [row | {"ok": 1}, row | {"ok": 0}]
    summary = run(direct, chat_tokenizer, rows, sources=[source], **CORTEX)
    assert shown(direct.out) == [
        "<system>s</s><user>q\nd</s><assistant>«<think>r</think><answer>a</answer></s>»"
    ]
    assert summary.records.dropped == {"undesirable": 1}
    source["fields"]["context"] = "docs"
    with pytest.raises(
        RecipeError, match=r"'docs', which `fields.context` names. Did you mean 'doc'"
    ):
        run(direct, chat_tokenizer, rows, sources=[source])


@pytest.mark.parametrize(
    ("rows", "fields"),
    [
        ([{"prompt": "p", "question": "q", "answer": "a"}], {"prompt": "question"}),
        ([{"prompt": "p", "response": "a", "output": "b"}], {"response": "output"}),
        ([{"prompt": "p", "response": "a", "label": n} for n in range(3)], {"label": "none"}),
    ],
)
def test_two_likely_readings_stop_the_run_until_the_key_decides(
    direct, chat_tokenizer, rows, fields
):
    with pytest.raises(RecipeError, match="`fields: {" + next(iter(fields))):
        run(direct, chat_tokenizer, rows)
    summary = run(direct, chat_tokenizer, rows, sources=[{"path": "rows.jsonl", "fields": fields}])
    assert summary.records.kept == len(rows)


def test_a_continued_conversation_follows_its_beginning_and_no_other_moves(direct, chat_tokenizer):
    def held_out(rows):
        settings = {"test_fraction": 0.5, "formats": ["jsonl"], "shard_bytes": 2048}
        run(direct, chat_tokenizer, rows, **settings)
        return read_jsonl(direct.out / "test" / "data-00000.jsonl")

    def family(size):
        return [chat(*[f"q{n}", "a", "r", "b", "s", "c"][:size]) for n in range(20)]

    others = [chat(f"other{n}", "a", "r", "b") for n in range(20)]
    alone, together = (
        held_out(family(2) + others),
        held_out(family(6) + family(2) + others + family(4)),
    )
    sides = [[row in together for row in family(size)] for size in (2, 4, 6)]
    assert sides[0] == sides[1] == sides[2] == [row in alone for row in family(2)]
    assert 0 < sum(sides[0]) < 20
    assert [row for row in together if row in others] == held_out(others)


def test_many_turns_with_no_control_tokens_cost_their_length(direct, tiny_tokenizer, monkeypatch):
    from tokenkiln.chat.templates.template import ChatTemplate
    from tokenkiln.tokenizers.encoder import Encoder

    work, encode, render = [0, 0], Encoder.encode, ChatTemplate.render

    def counted_encode(self, texts):
        work[0] += sum(map(len, texts))
        return encode(self, texts)

    def counted_render(self, conversation, **options):
        work[1] += len(conversation.messages)
        return render(self, conversation, **options)

    monkeypatch.setattr(Encoder, "encode", counted_encode)
    monkeypatch.setattr(ChatTemplate, "render", counted_render)
    summary = run(direct, tiny_tokenizer, [chat(*"qa" * 1000), chat(*["q", "\n a"] * 20)])
    assert summary.records.dropped == {"too_long": 1}
    assert 0 < work[0] < 2000 * 100 and 0 < work[1] < 2000 * 20
    assert shown(direct.out)[0].count("\n a<|im_end|>»") == 20


def test_unpaired_takes_labelled_rows_and_both_sides_of_a_pair(direct, chat_tokenizer):
    import numpy as np
    import pyarrow.parquet as pq

    rows = [
        {"prompt": "p", "chosen": "good", "rejected": "bad"},
        {"prompt": turns(*"abc"), "completion": "bad", "label": False},
        chat("m", "good") | {"label": "True"},
        chat("no", "label"),
    ]
    write_jsonl(direct.folder / "rows.jsonl", rows)
    settings = {"formats": ["npy", "jsonl", "parquet"], "max_bad_fraction": 1, **CORTEX}
    counts = run(direct, chat_tokenizer, rows, "unpaired", **settings).records
    assert (counts.read, counts.added, counts.kept, counts.dropped) == (4, 1, 4, {"bad_row": 1})
    assert [row["line"] for row in read_jsonl(direct.out / "rejected.jsonl")] == [4]
    written = read_jsonl(direct.out / "train" / "data-00000.jsonl")
    labels = [row["completion"] == [GOOD] for row in written]
    assert [list(row) for row in written] == [["prompt", "completion", "label"]] * 4
    assert [row["label"] for row in written] == labels
    assert np.load(direct.out / "train" / "label-00000.npy").tolist() == labels
    assert pq.read_table(direct.out / "parquet" / "train")["label"].to_pylist() == labels
    trained = [text.split("«", 1)[1] for text in shown(direct.out)]
    assert trained == ["good</s>»" if label else "bad</s>»" for label in labels]


def test_a_labelled_rows_prompt_is_all_before_its_last_answer():
    data = ChatReader("unpaired").example(chat(*"abcd") | {"label": 0}, set()).data
    assert data == {"prompt": turns(*"abc"), "completion": [assistant("d")], "label": False}


def test_a_column_that_the_recipe_names_is_not_called_unused(direct, tiny_tokenizer):
    row = {"prompt": "q", "response": "a", "topic": "clay", "author": "Anna", "mood": "calm"}
    summary = direct.call(
        flow="sft",
        sources=[write_jsonl(direct.folder / "a.jsonl", [row])],
        steps=[{"sample": {"rows": 1, "per": "topic"}}],
        keep_columns=["author"],
        tokenizer=tiny_tokenizer,
        chat_template="chatml",
    )
    assert summary.sources[0].reading.unused == ["mood"]
