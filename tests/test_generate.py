"""The step `generate`, against a scripted server and against llama.cpp."""

import asyncio
import json
import os
import shutil
import signal
import sys
from collections import Counter
from subprocess import PIPE, Popen

import pytest
from aiohttp import web

from tests.llm_servers import KEY, MODEL, PROBE, StandIn, completion, failure, llama_server, shout
from tests.support import ROOT, Project, command, read_jsonl, wait_for, write_jsonl
from tokenkiln import DataError, RecipeError
from tokenkiln.base.errors import TokenkilnError
from tokenkiln.base.recipe_files import read_recipe
from tokenkiln.cli.recipe_options import load_flow
from tokenkiln.models import asking
from tokenkiln.models.endpoint import Request
from tokenkiln.models.replies import answer_in, seconds_to_wait
from tokenkiln.models.schemas import typed_schema
from tokenkiln.recipes.common import RunOptions
from tokenkiln.store.answers import Answers
from tokenkiln.store.files import files_under
from tokenkiln.store.workspace import Workspace
from tokenkiln.tasks.plan.recipe import plan_run

VERDICT = {
    "type": "object",
    "properties": {"score": {"type": "integer", "minimum": "1", "maximum": "5"}},
    "required": ["score"],
    "additionalProperties": "false",
}
CLAIMANT = """
import pathlib, sys
from tokenkiln.store.answers import Answers, Workspace
with Answers(Workspace(pathlib.Path(sys.argv[1]))).claims() as claim:
    print(claim(sys.argv[2], True), flush=True)
    input()
"""


@pytest.fixture
def llm(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setattr(asking, "_FIRST_DELAY", 0.002)
    with StandIn() as stand_in:
        yield stand_in


def recipe(project, endpoint, rows, then=(), settings=None, **options):
    write_jsonl(project.folder / "a.jsonl", rows)
    step = {"model": MODEL, "endpoint": endpoint, "prompt": "{{ text }}"} | options
    steps = [{"generate": step}, *then]
    return {"flow": "curate", "sources": ["a.jsonl"], "formats": ["jsonl"], "steps": steps} | (
        settings or {}
    )


def generate(direct, llm, rows, **options):
    return direct.call(**recipe(direct, llm.endpoint, rows, **options))


def written(project):
    return read_jsonl(project.out / "train" / "data-00000.jsonl")


def test_each_answer_is_paid_for_once_whatever_happens_to_the_input(direct, llm):
    rows, small = [f"q{n} {{{{ 7 * 7 }}}}" for n in range(40)], {"shard_bytes": 256}
    summary = generate(direct, llm, [*rows, rows[0]], settings=small)
    assert [row["response"] for row in written(direct)] == [t.upper() for t in [*rows, rows[0]]]
    assert sorted(llm.prompts) == sorted(rows) and summary.stages["request"].built == 40
    summary = generate(direct, llm, ["new", *reversed(rows)], column="said", concurrency=3)
    assert llm.prompts[40:] == ["new"] and written(direct)[0] == {"text": "new", "said": "NEW"}
    assert summary.stages["request"].model_dump() == {"built": 1, "cached": 40}
    usage = {"answers": 41, "prompt_tokens": 123, "completion_tokens": 205}
    assert summary.details["generate"] == usage
    generate(direct, llm, rows[:2], temperature=0.5)
    assert len(llm.bodies) == 43 and llm.bodies[-1]["temperature"] == 0.5
    assert not any(
        KEY.encode() in path.read_bytes() for path in files_under(direct.folder).values()
    )


def test_what_is_no_whole_answer_is_a_counted_drop_and_is_not_asked_for_again(direct, llm):
    replies = {
        "good": lambda: completion("fine"),
        "cut": lambda: completion("fi", "length"),
        "thinks on": lambda: completion(None, "length", reasoning_content="hm"),
        "filtered": lambda: completion("", "content_filter"),
        "declined": lambda: completion(None, refusal="No."),
        "silent": lambda: completion(None),
        "long": lambda: failure(400, "This model's maximum context length is 8 tokens."),
        "odd": lambda: failure(400, "can't parse secret-text"),
    }

    async def script(prompt, body):
        return replies.get(prompt, lambda: completion("OK"))()

    llm.script, lenient = script, {"max_bad_fraction": 0.5}
    dropped = {"bad_row": 2, "cut_off": 2, "empty_answer": 1, "prompt_too_long": 1, "refused": 2}
    for _ in range(2):
        summary = generate(direct, llm, [*replies, {"text": None}], settings=lenient)
        assert summary.records.dropped == dropped
        assert Counter(llm.prompts) == Counter([*replies, "silent", "long", "odd"])
    assert "secret-text" not in (direct.out / "rejected.jsonl").read_text()
    llm.script = shout
    generate(direct, llm, list(replies), retry_rejected=True)
    assert [row["response"] for row in written(direct)] == ["fine", "SILENT", "LONG", "ODD"]


def test_a_row_that_the_server_fails_on_is_a_bad_row_until_it_stops_failing(direct, llm):
    async def script(prompt, body):
        return failure(500) if prompt == "b" else completion(prompt)

    llm.script = script
    with pytest.raises(DataError, match=r"line 2: its request failed \(HTTP 500\)"):
        generate(direct, llm, list("abc"))
    llm.script, llm.bodies = shout, []
    generate(direct, llm, list("abc"))
    assert [row["response"] for row in written(direct)] == list("aBc") and llm.prompts == ["b"]


def test_a_wrong_key_model_column_or_setting_fails_before_the_work(direct, llm, monkeypatch):
    rows = list(map(str, range(2000)))
    with pytest.raises(RecipeError, match=r"no row has the column 'txt'.*mean 'text'"):
        generate(direct, llm, rows, prompt="{{ txt }}")
    with pytest.raises(RecipeError, match="Give it a `prompt`"):
        generate(direct, llm, rows, prompt=None)
    with pytest.raises(RecipeError, match=r"no model 'stand-on'.*mean 'stand-in'"):
        generate(direct, llm, rows, model="stand-on", concurrency=8)
    monkeypatch.setenv("OPENAI_API_KEY", "a-wrong-key")
    with pytest.raises(RecipeError, match="refuses the key") as caught:
        generate(direct, llm, rows, concurrency=8)
    assert llm.calls <= 16 and "a-wrong-key" not in str(caught.value)

    async def script(prompt, body):
        return failure(400, "Unsupported parameter: 'top_k'")

    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    llm.script = script
    with pytest.raises(TokenkilnError, match=r"Every request.*top_k"):
        generate(direct, llm, rows, concurrency=8)
    assert llm.calls < 80
    llm.script = shout
    assert generate(direct, llm, rows[:20]).records.kept == 20


def test_a_server_that_has_gone_is_needed_only_for_new_rows(direct, llm):
    with StandIn() as gone:
        generate(direct, gone, ["a"])
    assert generate(direct, gone, ["a", "a"]).records.kept == 2
    with pytest.raises(TokenkilnError, match="can't be reached"):
        generate(direct, gone, ["b"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"endpoint": "localhost:8000"}, "server's URL"),
        ({"endpoint": "http://me:secret@127.0.0.1/v1"}, "holds credentials"),
        ({"prompt": "{{ text "}, "not valid Jinja"),
        ({"json_schema": {"type": "whole"}}, "not a JSON schema"),
        ({"extra_body": {"n": 2}}, "use `samples`"),
        ({"samples": 2, "temperature": 0}, "alike"),
    ],
)
def test_a_wrong_option_is_explained(direct, options, message):
    with pytest.raises(RecipeError, match=message):
        direct.call(**recipe(direct, options.pop("endpoint", "http://127.0.0.1"), ["a"], **options))


def test_samples_are_rows_or_columns_and_share_their_answers(direct, llm):
    async def script(prompt, body):
        return completion(f"{prompt}{body['seed']}", "length" if body["seed"] == 12 else "stop")

    llm.script = script
    summary = generate(direct, llm, ["a", "b"], samples=3, seed=10)
    assert [(row["sample"], row["response"]) for row in written(direct)] == [
        *((0, "a10"), (1, "a11"), (0, "b10"), (1, "b11"))
    ]
    assert (summary.records.added, summary.records.dropped) == (4, {"cut_off": 2})
    generate(direct, llm, ["a"], samples=2, seed=10, samples_as="columns")
    assert written(direct) == [{"text": "a", "response_0": "a10", "response_1": "a11"}]
    assert len(llm.bodies) == 6


def test_a_schema_gives_values_that_keep_can_judge(direct, llm):
    async def script(prompt, body):
        return completion('{"score": 1}' if PROBE in prompt else prompt)

    llm.script = script
    rows = [
        '{"score": 5}',
        '```json\n{"score": 2}\n```\nI hope that helps.',
        '{"score": 9}',
        "five",
    ]
    summary = generate(
        *(direct, llm, rows),
        json_schema=VERDICT,
        column="verdict",
        extra_body={"top_k": "20", "chat_template_kwargs": {"enable_thinking": "false"}},
        then=[{"keep": {"verdict.score": {"min": 4}}}],
    )
    assert [row["verdict"] for row in written(direct)] == [{"score": 5}]
    assert summary.records.dropped == {"invalid_json": 2, "verdict.score": 1}
    body = llm.bodies[0]
    assert (body["top_k"], body["chat_template_kwargs"]) == (20, {"enable_thinking": False})
    assert body["response_format"]["json_schema"]["strict"] is True


def test_a_schemas_scalars_are_typed_by_their_keywords():
    def schema(one, no):
        properties = {
            "minimum": {"type": ["string", "null"], "enum": ["1", "true"], "maxLength": one},
            "type": {"type": "array", "items": {"enum": [one]}, "description": "1"},
        }
        return {"properties": properties, "required": ["1"], "additionalProperties": no}

    assert typed_schema(schema("1", "false")) == schema(1, False)


def test_reasoning_is_kept_apart_wherever_the_server_puts_it(direct, llm):
    replies = {
        "a": {"content": "yes", "reasoning_content": "hm"},
        "b": {"content": "\n\nyes", "reasoning": "hm"},
        "c": {"content": "<think>\nhm\n</think>\n\nyes"},
        "d": {"content": "hm</think>yes"},
        "e": {"content": "yes"},
    }

    async def script(prompt, body):
        return completion(**replies[prompt])

    llm.script = script
    generate(direct, llm, [{"text": text, "reasoning": "old"} for text in replies])
    found = [(row["response"], row["reasoning"]) for row in written(direct)]
    assert found == [*[("yes", "hm")] * 4, ("yes", None)]


def test_a_conversation_gets_its_next_turn_in_its_own_layout(direct, llm):
    said = [("user", "a"), ("assistant", "b"), ("user", "c")]
    turns = [{"role": role, "content": text} for role, text in said]
    asked = {"from": "human", "value": "d"}
    rows = [
        {"messages": turns, "system": "Be brief."},
        {"conversations": [asked, {"from": "gpt", "value": "old"}]},
        {"question": "e"},
    ]
    generate(direct, llm, rows, prompt=None)
    assert written(direct) == [
        rows[0] | {"messages": [*turns, {"role": "assistant", "content": "C"}]},
        {"conversations": [asked, {"from": "gpt", "value": "D"}]},
        {"question": "e", "response": "E"},
    ]
    sent = llm.bodies[llm.prompts.index("c")]["messages"]
    assert sent == [{"role": "system", "content": "Be brief."}, *turns]


def test_one_slow_answer_holds_up_no_other_in_any_shard(direct, llm):
    async def script(prompt, body):
        while prompt == "0" and len(llm.spans) < 199:
            await asyncio.sleep(0.01)
        return completion(prompt)

    llm.script, rows = script, list(map(str, range(200)))
    summary = generate(direct, llm, rows, concurrency=4, settings={"shard_bytes": 256})
    assert summary.records.kept == 200 == len(llm.bodies)


def test_it_backs_off_to_what_the_server_takes(direct, llm):
    async def script(prompt, body):
        if llm.in_flight > 4:
            return failure(429, retry_after_ms="20")
        await asyncio.sleep(0.01)
        return completion(prompt)

    llm.script = script
    assert generate(direct, llm, list(map(str, range(200))), concurrency=64).records.kept == 200
    assert len(llm.bodies) < 320
    assert seconds_to_wait({"retry-after": "7"}) == 7
    assert seconds_to_wait({"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}) < 0


@pytest.mark.slow
def test_a_killed_run_asks_twice_only_for_what_was_in_flight(project, llm):
    tries, answered, is_stalling = Counter(), Counter(), True

    async def script(prompt, body):
        tries[prompt] += 1
        number = int(prompt)
        if tries[prompt] == 1 and number < 4:
            garbled = web.Response(text="<html>")
            return [failure(500), failure(429, retry_after="0.1"), failure(503), garbled][number]
        while is_stalling and number >= 10:
            await asyncio.sleep(0.01)
        answered[prompt] += 1
        return completion(prompt)

    def stored():
        return len(list((project.workspace / "answers").glob("*/*.json")))

    llm.script, rows = script, list(map(str, range(14)))
    path = project.recipe(**recipe(project, llm.endpoint, rows))
    process = project.start(path)
    wait_for(lambda: process.poll() is not None or (stored() == 10 and llm.in_flight))
    assert process.poll() is None, process.communicate()
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    wait_for(lambda: not llm.in_flight)
    is_stalling, calls = False, llm.calls
    workspace = ("--workspace", project.workspace)
    assert command("cache", "gc", "--max-size", "1B", *workspace).returncode == 0
    assert "4 request(s)" in command("plan", path, *workspace).stdout and llm.calls == calls
    assert project.run(path)["stages"]["request"] == {"built": 4, "cached": 10}
    assert answered == Counter(rows) and llm.calls == calls + 4
    assert [row["response"] for row in written(project)] == rows


def test_a_request_that_another_run_is_making_is_waited_for(direct, llm):
    asked = Request.of({"model": MODEL, "messages": [{"role": "user", "content": "a"}]})
    answers = Answers(Workspace(direct.workspace))

    async def script(prompt, body):
        answers.put_answer(asked.digest, answer_in(completion("theirs").body))
        other.kill()
        return completion(prompt)

    llm.script, arguments = script, [direct.workspace, asked.digest]
    with Popen([sys.executable, "-c", CLAIMANT, *arguments], stdin=PIPE, stdout=PIPE) as other:
        assert other.stdout.readline() == b"True\n"
        generate(direct, llm, ["a", "b"])
    assert [row["response"] for row in written(direct)] == ["theirs", "b"] and llm.calls == 1


def test_a_stalled_request_is_sent_again(direct, llm):
    async def script(prompt, body):
        await asyncio.sleep(999 if len(llm.bodies) == 1 else 0)
        return completion(prompt)

    llm.script = script
    assert generate(direct, llm, ["a"], timeout_seconds=1).records.kept == 1


@pytest.mark.slow
def test_llama_cpp_answers_judges_and_rejects(direct, llm):
    rows = ["What is the capital of France? Answer in one word.", "Tell a long story.", "a " * 400]
    with llama_server(direct.folder, context=256) as endpoint:
        crowd = [f"{n}. {'The kiln is hot. ' * 24}Is it?" for n in range(10)]
        yes_or_no = {"model": "smollm2", "extra_body": {"grammar": 'root ::= "yes" | "no"'}}
        assert direct.call(**recipe(direct, endpoint, crowd, **yes_or_no)).records.kept == 10
        options = {"model": "smollm2", "temperature": 0, "max_tokens": 16}
        judge = {"endpoint": endpoint, "prompt": "Rate 1-5: {{ response }}", "column": "verdict"}
        then = [{"generate": options | judge | {"json_schema": VERDICT, "max_tokens": 40}}]
        summary = direct.call(**recipe(direct, endpoint, rows, then=then, **options))
    [row] = written(direct)
    assert "Paris" in row["response"] and row["verdict"]["score"] in range(1, 6)
    assert summary.records.dropped == {"cut_off": 1, "prompt_too_long": 1}
    assert summary.details["generate"]["completion_tokens"] > 16


def test_the_example_goes_from_questions_to_pairs_that_preference_reads(
    direct, llm, tiny_tokenizer
):
    async def script(prompt, body):
        if "response_format" not in body:
            return completion(f"Answer {llm.prompts.count(prompt)}.")
        return completion(json.dumps({"first": 2, "second": 2 if "Finland" in prompt else 5}))

    llm.script, folder = script, direct.folder / "examples"
    shutil.copytree(ROOT / "examples", folder, ignore=shutil.ignore_patterns("out"))
    values = read_recipe(folder / "judged-pairs.yaml")
    for step in values["steps"][:2]:
        step["generate"] |= {"model": MODEL, "endpoint": llm.endpoint, "concurrency": 1}
    summary = Project(folder, server=None).call(**values | {"output": direct.out})
    assert summary.records.dropped == {"has_a_winner": 1}
    assert {(row["chosen"], row["rejected"]) for row in written(direct)} == {
        ("Answer 2.", "Answer 1.")
    }
    settings = {"tokenizer": tiny_tokenizer, "chat_template": "chatml", "output": "dpo"}
    assert direct.call(flow="preference", sources=["out"], **settings).records.kept == 7


@pytest.mark.parametrize(
    ("source", "row", "sent", "change"),
    [
        (
            {"fields": {"prompt": "kysymys", "response": "vastaus", "system": "ohje"}},
            {"kysymys": "a", "question": "other", "vastaus": "old", "ohje": "s"},
            ["s", "a"],
            {"vastaus": "A"},
        ),
        (
            {"fields": {"prompt": "q.text", "context": "doc", "response": "q.reply"}},
            {"q": {"text": "a"}, "doc": "b"},
            ["a\nb"],
            {"q": {"text": "a", "reply": "A\nB"}},
        ),
        ({"field": "text"}, {"text": "a", "question": "other"}, ["a"], {"response": "A"}),
        ({"field": "response"}, {"question": "a"}, ["a"], {"response": "A"}),
        (
            {"field": "chat"},
            {"chat": [{"from": "human", "value": "a"}], "question": "other"},
            ["a"],
            {"chat": [{"from": "human", "value": "a"}, {"from": "gpt", "value": "A"}]},
        ),
        (
            {"layout": "alpaca"},
            {"messages": [{"role": "user", "content": "other"}], "instruction": "a"},
            ["a"],
            {"response": "A"},
        ),
    ],
)
def test_a_source_says_how_its_rows_are_read(direct, llm, source, row, sent, change):
    generate(direct, llm, [row], prompt=None, settings={"sources": [{"path": "a.jsonl"} | source]})
    assert [turn["content"] for turn in llm.bodies[0]["messages"]] == sent
    assert written(direct) == [row | change]


def test_each_servers_own_way_to_answer_is_understood(direct, llm):
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]}
    replies = {
        "parts": lambda: completion([thought, {"type": "text", "text": "a"}]),
        "tags": lambda: completion("<think>hm</think>\nEnd with `</think>`."),
        "half": lambda: completion("a\ud83d", reasoning="hm"),
        "thinks on": lambda: completion("<think>hm"),
        "mistral": lambda: completion("fi", "model_length"),
        "anthropic": lambda: completion("fi", "max_tokens"),
        "gemini": lambda: web.json_response(
            {"choices": [{"finish_reason": "content_filter: RECITATION"}]}
        ),
        "declined": lambda: completion([{"type": "refusal", "refusal": "No."}]),
        "huge": lambda: failure(429, "Request too large for m on tokens per min (TPM)"),
        "quoted": lambda: failure(400, "can't parse 'where is my API key?'"),
    }

    async def script(prompt, body):
        return replies.get(prompt, lambda: completion("OK"))()

    llm.script = script
    summary = generate(direct, llm, list(replies), concurrency=1, settings={"max_bad_fraction": 1})
    dropped = {"bad_row": 1, "cut_off": 2, "empty_answer": 1, "prompt_too_long": 1, "refused": 2}
    assert summary.records.dropped == dropped
    answers = [(row["reasoning"], row["response"]) for row in written(direct)]
    assert answers == [("hm", "a"), ("hm", "End with `</think>`."), ("hm", "a\ufffd")]


def test_samples_dont_replace_a_column_of_the_rows_own(direct, llm):
    with pytest.raises(RecipeError, match="column 'sample' of their own"):
        generate(direct, llm, [{"sample": "a poem"}], prompt="{{ sample }}", samples=2)


def test_a_plan_runs_the_steps_before_the_requests_to_count_them(direct, llm):
    values = recipe(direct, llm.endpoint, ["a", "b", "b", "cc"], samples=3)
    [asking_step] = values["steps"]
    values["steps"] = [{"keep": {"text": {"matches": "^.$"}}}, "dedup", asking_step, asking_step]
    path = direct.recipe(**values)
    plan = plan_run(*load_flow(path, read_recipe(path)), RunOptions(workspace=direct.workspace))
    assert plan.forecasts == [
        "steps.2 will make 6 request(s); 0 are answered.",
        "The requests of steps.3 can be counted once the work before it is done.",
    ]
    assert not llm.calls


def test_a_key_that_no_header_can_hold_is_explained(direct, llm, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "“dummy”")
    with pytest.raises(RecipeError, match="OPENAI_API_KEY holds"):
        generate(direct, llm, ["a"])


def test_long_answers_are_written_in_parts(direct, llm, monkeypatch):
    async def script(prompt, body):
        return completion(prompt * 500, "length" if prompt == "7" else "stop")

    monkeypatch.setattr("tokenkiln.steps.batch._LAYER_BYTES", 3000, raising=False)
    llm.script, rows = script, list(map(str, range(20)))
    summary = generate(direct, llm, rows, then=["dedup"])
    assert [row["response"] for row in written(direct)] == [t * 500 for t in rows if t != "7"]
    assert summary.stages["reply"].built > 3 and summary.steps[0].rows_in == 20
