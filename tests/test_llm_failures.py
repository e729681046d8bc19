"""Servers that fail, change or lie: no answer is lost, mixed up or paid for twice."""

import asyncio
import json
import shutil
from collections import Counter

import pytest
import yaml
from aiohttp import web

from tests import test_generate
from tests.llm_servers import MODEL, StandIn, completion, failure, shout
from tests.support import FIXTURES, read_jsonl, write_jsonl
from tests.test_generate import VERDICT, generate, recipe, written
from tokenkiln.base.errors import TokenkilnError

llm = test_generate.llm
ROWS = [f"q{n}" for n in range(120)]
CHOICE = {"message": {"content": ""}, "finish_reason": "stop"}
FAILURES = {
    "full cache": lambda: failure(500, "Context size has been exceeded."),
    "spent credit": lambda: failure(400, "Your credit balance is too low."),
    "full queue": lambda: failure(503, "The request queue is full."),
    "gateway": lambda: failure(502, "Provider returned error"),
    "monthly cap": lambda: failure(429, "You have reached your monthly limit."),
    "budget in flight": lambda: failure(402, "This request requires more credits."),
    "quota": lambda: failure(429, "insufficient_quota"),
    "block": lambda: failure(403, "Your input was flagged."),
    "error in a 200": lambda: web.json_response({"error": {"code": 502}, "choices": [CHOICE]}),
    "empty": lambda: completion(""),
    "loop": lambda: completion("a a a a", "repetition"),
}


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr("tokenkiln.models.asking.PATIENCE_SECONDS", 0.5, raising=False)


def responses(direct):
    return [row["response"] for row in written(direct)]


@pytest.mark.parametrize("start", [40, 115])
@pytest.mark.parametrize("way", FAILURES)
def test_after_an_outage_a_second_run_has_every_answer_once(direct, llm, way, start):
    paid, is_over = Counter(), False

    async def script(prompt, body):
        if len(paid) >= start and not is_over:
            return FAILURES[way]()
        paid[prompt] += 1
        return await shout(prompt, body)

    llm.script = script
    with pytest.raises(TokenkilnError, match="answers so far are stored"):
        generate(direct, llm, ROWS, concurrency=4)
    assert llm.calls < 400
    is_over = True
    generate(direct, llm, ROWS, concurrency=4)
    assert responses(direct) == list(map(str.upper, ROWS)) and paid == Counter(ROWS)


@pytest.mark.parametrize("way", ["full cache", "full queue", "budget in flight", "quota"])
def test_a_failure_that_other_requests_cause_is_no_rows(direct, llm, way):
    async def script(prompt, body):
        await asyncio.sleep(0.002)
        return FAILURES[way]() if llm.in_flight > 1 else await shout(prompt, body)

    llm.script = script
    generate(direct, llm, ROWS[:30])
    assert responses(direct) == list(map(str.upper, ROWS[:30]))


@pytest.mark.parametrize("way", ["gateway", "full queue", "block", "loop"])
def test_a_failure_that_repeats_among_answers_costs_only_its_row(direct, llm, way):
    async def script(prompt, body):
        return FAILURES[way]() if prompt == "q7" else await shout(prompt, body)

    llm.script = script
    for _ in range(2):
        assert generate(direct, llm, ROWS).records.kept == len(ROWS) - 1
    assert max(n for prompt, n in Counter(llm.prompts).items() if prompt != "q7") == 1


def test_many_rejected_rows_in_a_row_are_no_outage(direct, llm):
    async def script(prompt, body):
        is_long = prompt in ROWS[:100]
        return failure(400, "maximum context length") if is_long else await shout(prompt, body)

    llm.script = script
    assert generate(direct, llm, ROWS, concurrency=2).records.dropped == {"prompt_too_long": 100}


def test_a_server_that_ignores_the_schema_is_found_out_at_once(direct, llm):
    with pytest.raises(TokenkilnError, match="response_format"):
        generate(direct, llm, [f"q{n}" for n in range(600)], json_schema=VERDICT)
    assert llm.calls < 30


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "array", "items": {"type": "string"}},
        VERDICT | {"allOf": [{"required": ["score"]}]},
        VERDICT | {"properties": {"score": {"type": ["object", "null"]}}},
    ],
)
def test_strict_mode_is_asked_only_for_schemas_that_it_takes(schema):
    from tokenkiln.models.schemas import response_format, typed_schema

    assert response_format(typed_schema(schema))["json_schema"]["strict"] is False


def refusing(*keys):
    async def script(prompt, body):
        for key in keys:
            if key in body:
                return failure(400, f"Unsupported parameter: '{key}'")
        return await shout(prompt, body)

    return script


def test_keys_that_a_server_refuses_are_renamed_or_left_out(direct, llm):
    llm.script = refusing("max_tokens", "seed")
    assert generate(direct, llm, ROWS[:5], max_tokens=9, seed=1).records.kept == 5
    assert llm.bodies[-1]["max_completion_tokens"] == 9
    llm.script = refusing("temperature")
    write_jsonl(direct.folder / "b.jsonl", [{"prompt": "the kiln is hot"}])
    settings = {"model": MODEL, "endpoint": llm.endpoint, "target_language": "de"}
    direct.call(flow="translate", sources=["b.jsonl"], formats=["jsonl"], output="de", **settings)
    assert read_jsonl(direct.folder / "de/train/data-00000.jsonl") == [
        {"prompt": "THE KILN IS HOT"}
    ]


def test_a_prompt_that_the_server_cut_short_is_too_long(direct, llm):
    async def script(prompt, body):
        usage = {"prompt_tokens": min(len(prompt) // 2, 1024), "completion_tokens": 1}
        return web.json_response(json.loads(completion("fine").body) | {"usage": usage})

    llm.script = script
    summary = generate(direct, llm, ["short", "a " * 2000, "potter " * 400, "b " * 1000])
    assert summary.records.dropped == {"prompt_too_long": 2}


def test_azures_version_and_geminis_signature_reach_the_server(direct, llm):
    extra = {"google": {"thought_signature": "abc"}}
    call = {"id": "c1", "function": {"name": "f", "arguments": "{}"}, "extra_content": extra}
    turns = [{"role": "user", "content": "a"}, {"role": "assistant", "tool_calls": [call]}]
    row = {"messages": [*turns, {"role": "tool", "content": "b"}]}
    direct.call(**recipe(direct, f"{llm.endpoint}?api-version=2024-10-21", [row], prompt=None))
    assert llm.queries == {"api-version=2024-10-21"}
    assert llm.bodies[0]["messages"][1]["tool_calls"][0]["extra_content"] == extra


async def whisper(prompt, body):
    return completion(f"psst {prompt}")


def test_two_servers_that_use_one_name_share_no_answer(direct, llm):
    with StandIn(whisper) as other:
        step = {"model": MODEL, "endpoint": other.endpoint, "prompt": "{{ text }}", "column": "b"}
        for _ in range(2):
            generate(direct, llm, ["a"], then=[{"generate": step}])
            assert written(direct) == [{"text": "a", "response": "A", "b": "psst a"}]
    assert llm.prompts == other.prompts == ["a"]


def test_other_weights_are_asked_anew_and_a_moved_server_is_not(direct, llm):
    llm.listed["root"] = "/models/first"
    generate(direct, llm, ["a"])
    llm.listed["root"], llm.script = "/models/second", whisper
    assert "asked anew" in generate(direct, llm, ["a"]).warnings[0]
    assert responses(direct) == ["psst a"]
    with StandIn() as moved:
        moved.listed |= {"root": "/models/first", "created": 5}
        generate(direct, moved, ["a"])
    assert responses(direct) == ["A"] and not moved.calls


def test_a_server_that_is_down_gets_no_other_servers_answers(direct, llm):
    generate(direct, llm, ["a"])
    with StandIn(whisper) as gone:
        pass
    with pytest.raises(TokenkilnError, match="can't be reached"):
        generate(direct, gone, ["a"])


class Loading(StandIn):
    refusals = 0

    async def _list(self, request):
        self.refusals -= 1
        return failure(503, "Loading model") if self.refusals >= 0 else await super()._list(request)


def test_a_server_that_is_loading_other_weights_is_waited_for(direct, llm):
    with Loading() as server:
        server.listed["root"] = "/models/first"
        generate(direct, server, ["a"])
        server.listed["root"], server.script, server.refusals = "/models/second", whisper, 2
        generate(direct, server, ["a"])
    assert responses(direct) == ["psst a"]


def test_the_answers_of_the_last_release_stay_in_use(direct, llm):
    release = FIXTURES / "release-0.2.0"
    shutil.copytree(release / "answers", direct.workspace / "answers")
    shutil.copytree(release / "data", direct.folder / "data")
    values = yaml.safe_load((release / "generate.yaml").read_text()) | {"output": "out"}
    with StandIn() as gone:
        values["steps"][0]["generate"]["endpoint"] = gone.endpoint
    assert direct.call(**values).records.dropped == {"prompt_too_long": 1}
    values["steps"][0]["generate"]["endpoint"] = llm.endpoint
    direct.call(**values)  # its rejections were never confirmed
    assert responses(direct) == ["ONE", "TWO", "LONG"] and llm.prompts == ["long"]
