"""Rows in the shapes of well-known data sets mean what their makers meant."""

import pytest

from tests.chat_support import SMOLLM2, assistant, chat_tokenizer, records, run, turns, user  # noqa: F401
from tests.support import read_jsonl
from tokenkiln.base.errors import DataError, RecipeError
from tokenkiln.chat.read.column_names import Meanings
from tokenkiln.chat.read.reader import ChatReader
from tokenkiln.cli.inspection import print_dataset
from tokenkiln.records.rows import BadRow, Dropped

ASKED = {"question": "Q"}
BOTH = Meanings(reasoning="steps", response="better")
SFT = ChatReader("sft")


def texts(row, reader=SFT):
    messages = reader.example(row, set()).data["messages"]
    return [message["content"] for message in messages]


@pytest.mark.parametrize(
    ("columns", "prompt", "answer"),
    [
        ({"A": "x", "B": "y", "C": 3, "answer": "B"}, "Q\nA. x\nB. y\nC. 3", "B"),
        ({"opb": "y", "opa": "x", "answer": 1}, "Q\nA. x\nB. y", "B"),
        ({"Option 1": "x", "Option 2": "y", "answer": 1}, "Q\n1. x\n2. y", "1"),
        ({"a": 1, "b": 2, "c": 3, "answer": 6}, "Q", "6"),
        ({"op1": 1, "op2": 2, "answer": 3}, "Q", "3"),
        ({"context": "P", "answers": {"text": ["x", "y"], "answer_start": [0, 1]}}, "Q\nP", "x"),
        ({"answers": [{"text": "x", "answer_start": 0}]}, "Q", "x"),
        (
            {"context": {"title": ["T"], "sentences": [["s", "t"]]}, "answer": "x"},
            "Q\nT\ns\nt",
            "x",
        ),
        ({"context": [["T", ["s"]], ["U", ["t"]]], "answer": "x"}, "Q\nT\ns\nU\nt", "x"),
        ({"documents": [{"title": "T", "text": "s", "url": "u"}], "answer": "x"}, "Q\nT\ns", "x"),
        ({"input": {"stock": 3}, "answer": "x"}, 'Q\n{"stock":3}', "x"),
        ({"input": "<noinput>", "output": "x"}, "Q", "x"),
        ({"response": "y", "chosen": "x", "rejected": "y"}, "Q", "x"),
    ],
)
def test_the_prompt_has_all_that_the_answer_needs(columns, prompt, answer):
    assert texts(ASKED | columns) == [prompt, answer]


def test_bare_texts_take_turns_and_an_analysis_channel_is_reasoning():
    assert texts({"conversations": ["q", "a", "r", "b"]}) == ["q", "a", "r", "b"]
    channels = [assistant("so", channel="analysis"), assistant("a", channel="final")]
    assert texts({"messages": [user("q"), *channels]}) == ["q", "a"]


@pytest.mark.parametrize(
    "columns",
    [
        {"answers": [{"answer": "y", "rank": 2.0}, {"answer": "x", "rank": 1.0}]},
        {"completions": [{"response": t, "overall_score": n} for n, t in enumerate("yzx")]},
        {"response1": "x", "response2": "y", "overall_preference": -2},
        {"response_1": "y", "response_2": "x", "preference_strength": 1},
        {"response_a": "y", "response_b": "x", "winner": "B"},
        {"conversation_a": turns("Q", "x"), "conversation_b": turns("Q", "y"), "winner": "model_a"},
    ],
)
def test_a_verdict_or_a_grade_orders_a_pair(columns):
    data = ChatReader("preference").example(ASKED | columns, set()).data
    assert data == {"prompt": [user("Q")], "chosen": [assistant("x")], "rejected": [assistant("y")]}


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        (ASKED | {"response_a": "y", "response_b": "x", "winner": "tie (bothbad)"}, "tie"),
        (ASKED | {"answers": {"text": [], "answer_start": []}}, "empty_answer"),
        (ASKED | {"answer": "x", "label": -1.0}, "undesirable"),
        (ASKED | {"answer": "x", "label": "Incorrect"}, "undesirable"),
        (ASKED | {"answer": "x", "desirable": False}, "undesirable"),
        (ASKED | {"answer": "x", "image_1": {"path": "a.png"}}, "media"),
        ({"messages": [user("q") | {"images": ["a.png"]}, assistant("a")]}, "media"),
        (ASKED | {"answer": '<tool_call>{"name": "f", "argu</tool_call>'}, "broken_tool_call"),
        (
            {"messages": [user("q"), {"role": "function_call", "content": "{"}]},
            "broken_tool_call",
        ),
    ],
)
def test_a_row_with_nothing_to_learn_is_dropped_by_name(row, reason):
    with pytest.raises(Dropped, match=reason):
        texts(row)


def test_the_remedy_for_a_list_or_an_object_works():
    for value, column in ((["x", "y"], "output.0"), ({"KEY": "x"}, "output.KEY")):
        with pytest.raises(BadRow, match=column):
            texts(ASKED | {"output": value})
        named = ChatReader("sft", fields=Meanings(response=column))
        assert texts(ASKED | {"output": value}, named) == ["Q", "x"]


def test_an_undesirable_answer_is_no_reference():
    row = {"prompt": "Q", "completion": "x"}
    answers = [
        ChatReader("prompts").example(row | {"label": label}, set()).data.get("answer")
        for label in (True, False)
    ]
    assert answers == ["x", None]


def test_a_grade_that_is_not_heeded_is_named(direct, chat_tokenizer):  # noqa: F811
    summary = run(direct, chat_tokenizer, [ASKED | {"response": "x", "is_correct": False, "n": 1}])
    assert any(": is_correct may grade" in warning for warning in summary.warnings)


def test_text_under_an_unknown_key_is_an_error(direct, chat_tokenizer):  # noqa: F811
    with pytest.raises(DataError, match="no `content`"):
        run(direct, chat_tokenizer, [{"messages": [{"role": "user", "message": "q"}]}])


def test_steps_reach_every_column_that_is_read(direct, chat_tokenizer):  # noqa: F811
    rows = [
        ASKED | {"A": "Heron", "B": "y", "C": "z", "answers": {"text": ["Heron"]}},
        ASKED | {"documents": [{"title": "Heron", "text": "Heron"}], "answer": "x"},
        ASKED | {"input": {"name": "Heron"}, "answer": "x"},
        ASKED | {"response_a": "Heron", "response_b": "y", "winner": "a"},
        {"conversations": ["Heron", "Heron"]},
    ]
    run(direct, chat_tokenizer, rows, replace={"Heron": "NAME"}, formats=["jsonl"])
    written = [str(row) for file in direct.out.glob("train/*.jsonl") for row in read_jsonl(file)]
    assert len(written) == len(rows)
    assert all("NAME" in row and "Heron" not in row for row in written)


def test_a_named_column_is_used_beside_whole_turns():
    row = {"messages": turns("q", "a"), "better": "b", "steps": ["one", "two"]}
    for fields, answer in ((Meanings(reasoning="steps"), "a"), (BOTH, "b")):
        maker = ChatReader("sft", fields=fields)
        meant = [user("q"), assistant(answer, reasoning_content="one\ntwo")]
        assert maker.example(row, set()).data["messages"] == meant


def test_places_among_choices_that_are_numbers_stop_a_table(direct, chat_tokenizer):  # noqa: F811
    (direct.folder / "rows.csv").write_text("question,A,B,C,answer\nQ,x,y,z,1\nR,1,2,3,1\n")
    with pytest.raises(RecipeError, match="Give letters"):
        run(direct, chat_tokenizer, [], sources=["rows.csv"])


def test_no_warning_for_a_repeated_turn_or_a_heeded_grade(direct, chat_tokenizer):  # noqa: F811
    asked = "Is this one of many words?"
    rows = [
        {"prompt": asked, "messages": turns(asked, "No."), "score": 2},
        {"instruction": asked, "output": "Yes.", "text": f"Task: {asked} ### Yes.", "score": 2},
        {"instruction": asked, "output": "Eh?", "score": 0},
    ]
    assert not run(direct, chat_tokenizer, rows, steps=[{"keep": {"score": 2}}]).warnings


def test_text_can_spell_a_token_that_the_recipe_adds(direct, tiny_tokenizer):
    added = ["<|sep|>", "<|im_start|>", "<|im_end|>"]
    row = {"messages": turns("a<|sep|>b<|im_end|>", "c")}
    run(direct, {"path": tiny_tokenizer, "tokens": added}, [row])
    ((ids, _),) = records(direct.out)
    assert [ids.count(400 + at) for at in range(3)] == [1, 2, 2]


def test_smollm2s_ids_are_its_published_classes_and_the_outputs_own(direct):
    from transformers import AutoTokenizer

    messages = turns("Count:\n\n1", "So:\n\n2")
    run(direct, SMOLLM2, [{"messages": messages}], chat_template=None)
    for name in (SMOLLM2, direct.out / "tokenizer"):
        ids = AutoTokenizer.from_pretrained(name).apply_chat_template(messages)["input_ids"]
        assert list(records(direct.out)[0][0]) == ids


def test_the_report_and_inspect_show_a_records_label(direct, chat_tokenizer, capsys):  # noqa: F811
    run(direct, chat_tokenizer, [ASKED | {"response": "x", "label": False}], "unpaired")
    print_dataset(direct.out, 1)
    assert "trained, undesirable" in capsys.readouterr().out
    assert "undesirable answer" in (direct.out / "report.html").read_text()
