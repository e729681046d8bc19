"""Every layout gives the same conversation, and a row that gives none says why."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.chat_support import CALL, TOOL_CHAT, WEATHER, assistant, turns, user
from tokenkiln.chat.read.layouts import read_conversation
from tokenkiln.chat.read.reader import ChatReader
from tokenkiln.chat.read.reasoning import ANY_TAG, TAGS
from tokenkiln.records.rows import BadRow, Dropped

SYSTEM = {"role": "system", "content": "S"}
TALK = [SYSTEM, *turns("q1", "a1", "q2", "a2")]
SPEAKERS = {"user": "human", "assistant": "gpt", "system": "system"}
SHAREGPT = [{"from": SPEAKERS[m["role"]], "value": m["content"]} for m in TALK]


def read(row, layout=None, field=None):
    return read_conversation(row, layout, field)


def in_parts(key):
    return [m | {"content": [{"type": "text", key: m["content"]}]} for m in TALK]


@pytest.mark.parametrize(
    "row",
    [
        {"messages": TALK},
        {"messages": json.dumps(TALK), "tools": ""},
        {"messages": [m | {"tool_calls": None, "name": None} for m in TALK], "tools": None},
        {"messages": in_parts("text")},
        {"messages": in_parts("value")},
        {"conversations": TALK},
        {"conversations": SHAREGPT},
        {"conversations": SHAREGPT[1:], "system": "S", "tools": "[]"},
        {
            "instruction": "q2",
            "input": "",
            "output": "a2",
            "history": [["q1", "a1"]],
            "system": "S",
        },
        {"query": "q2", "response": "a2", "history": [["q1", "a1"]], "system": "S"},
        {"prompt": TALK[:-1], "completion": TALK[-1:]},
        {"Dialogue": TALK, "id": 1},
        {"messages": TALK, "system": "S\n"},
        {"messages": [m | {"content": {"type": "text", "text": m["content"]}} for m in TALK]},
        {"messages": [m | {"function_call": {}, "thinking": False} for m in TALK]},
        {"conversations": {key: [m[key] for m in SHAREGPT] for key in ("from", "value")}},
        {
            "conversation": [
                {"system": "S", "input": "q1", "output": "a1"},
                {"system": "", "input": "q2", "output": "a2"},
            ]
        },
        {"input": TALK[1:-1], "output": "a2", "reasoning": "off", "system_prompt": "S"},
    ],
)
def test_each_layout_is_detected(row):
    assert read(row) == (TALK, None)


@pytest.mark.parametrize(
    "row",
    [
        {"Question": "q", "ANSWER ": "a"},
        {"user": "q", "assistant": "a"},
        {"messages": [user("q")], "response": "a"},
        {"conversation": [{"human": "q", "assistant": "a"}]},
        {"problem": "q", "solution": "a", "answer": "42"},
    ],
)
def test_one_exchange_is_found_under_its_usual_names(row):
    assert read(row).messages == turns("q", "a")


def test_a_prompts_reference_is_the_result_and_not_the_worked_solution():
    row = {"Problem": "q", "Solution": "a", "Answer": 42}
    assert ChatReader("prompts").example(row, set()).data["answer"] == "42"


def test_two_system_prompts_become_one_turn():
    assert read({"messages": TALK, "system": "R"}).messages[:2] == [
        {"role": "system", "content": "R\n\nS"},
        user("q1"),
    ]


def test_alpacas_input_follows_its_instruction():
    assert read({"instruction": "Add", "input": "1 2", "output": 3})[0] == turns("Add\n1 2", "3")


def test_a_layout_or_a_field_can_be_set():
    row = {"messages": TALK, "prompt": "q", "response": "a", "deep": {"turns": TALK[1:3]}}
    assert read(row, layout="prompt_response").messages == turns("q", "a")
    assert read(row, field="deep.turns").messages == TALK[1:3]


FUNCTION = CALL["function"]
AS_TEXT = FUNCTION | {"arguments": json.dumps(FUNCTION["arguments"])}


@pytest.mark.parametrize(
    ("call", "result", "tools"),
    [
        (assistant(None, tool_calls=[{"function": AS_TEXT}]), "tool", {"tools": [WEATHER]}),
        (assistant(None, function_call=AS_TEXT), "function", {"functions": [WEATHER["function"]]}),
        (
            assistant(None, tool_calls=[], function_call=AS_TEXT),
            "function",
            {"tools": [], "functions": [WEATHER["function"]]},
        ),
        (
            assistant("", tool_calls=json.dumps([FUNCTION])),
            "tool",
            {"tools": json.dumps([WEATHER])},
        ),
        (
            assistant([{"type": "tool_call", "value": json.dumps(FUNCTION)}]),
            "tool",
            {"tools": json.dumps([WEATHER["function"]])},
        ),
        (
            {"from": "function_call", "value": json.dumps(FUNCTION)},
            "observation",
            {"tools": WEATHER},
        ),
    ],
)
def test_tool_calls_old_and_new_are_one_thing(call, result, tools):
    messages = [user("Cold?"), call, {"role": result, "content": "-12"}, assistant("Very.")]
    assert read({"messages": messages} | tools) == (TOOL_CHAT["messages"], [WEATHER])


@pytest.mark.parametrize(
    "answer",
    [
        assistant("<think>\nT\n</think>\n<answer>\nA\n</answer>"),
        assistant("<think>T</think>\n\nA"),
        assistant("A", reasoning_content="T"),
        assistant("<answer>A</answer>", think="T"),
        assistant([{"type": "reasoning", "value": "T"}, {"type": "text", "value": "A"}]),
    ],
)
def test_reasoning_is_parsed_however_it_is_written(answer):
    assert read({"messages": [answer]}).messages == [assistant("A", reasoning_content="T")]


@given(st.lists(st.sampled_from([*TAGS, "x", "y", " ", "\n"]), max_size=9).map("".join))
def test_no_arrangement_of_tags_loses_text(content):
    question, answer = read({"messages": turns(content, content)}).messages
    assert question == user(content)
    kept = answer.get("reasoning_content", "") + answer["content"]
    assert "".join(ANY_TAG.sub("", kept).split()) == "".join(ANY_TAG.sub("", content).split())


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ({"messages": [{"role": "narrator", "content": "x"}]}, "unknown role «narrator»"),
        ({"messages": [{"content": "x"}]}, "no role"),
        ({"messages": []}, "no messages"),
        ({"messages": ["hi"]}, "a string, not an object"),
        ({"messages": [user([{"type": "sculpture"}])]}, "unknown type «sculpture»"),
        ({"messages": [assistant("", tool_calls=[{}])]}, "names no function"),
        ({"messages": TALK, "tools": "{oops"}, "'tools' is text"),
        ({"text": "prose"}, "no conversation in the columns «text»"),
    ],
)
def test_a_bad_row_says_what_is_wrong(row, reason):
    with pytest.raises(BadRow, match=reason):
        read(row)


KEYS = "messages conversations role from content value prompt instruction output history tools type"
KEYS += " tool_calls function name system chosen rejected response_0 response_1 label"
JSON = st.recursive(
    st.sampled_from([None, 0, 1.5, True, "", "user", "assistant", "function_call", "[]", "text"]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS.split()), inner)
    ),
)


@given(st.dictionaries(st.sampled_from(KEYS.split()), JSON))
def test_any_json_is_a_record_or_a_bad_row(row):
    for maker in (ChatReader("preference"), ChatReader("prompts")):
        try:
            assert maker.example(row, set()).data["prompt"]
        except (BadRow, Dropped) as refusal:
            assert str(refusal)


@pytest.mark.parametrize(
    "row",
    [
        {"prompt": "q", "chosen": "good", "rejected": "bad"},
        {"prompt": [user("q")], "chosen": [assistant("good")], "rejected": [assistant("bad")]},
        {"chosen": turns("q", "good"), "rejected": turns("q", "bad")},
        {"prompt": "q", "chosen": turns("q", "good"), "rejected": turns("q", "bad")},
        {"conversations": [user("q")], "chosen": assistant("good"), "rejected": assistant("bad")},
        {"instruction": "q", "input": "", "chosen": "good", "rejected": "bad"},
        {"prompt": "q", "response_0": "bad", "response_1": "good", "better_response_id": 1},
        {"prompt": "q", "response_0": "good", "response_1": "bad", "winner": "response_0"},
        {
            "chosen": "\n\nHuman: q\n\nAssistant: good",
            "rejected": "\n\nHuman: q\n\nAssistant: bad",
        },
    ],
)
def test_each_layout_of_a_pair_is_detected(row):
    expected = {
        "prompt": [user("q")],
        "chosen": [assistant("good")],
        "rejected": [assistant("bad")],
    }
    assert ChatReader("preference").example(row, set()).data == expected
