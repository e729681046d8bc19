"""Ids and masks, against transformers and against what each template must give."""

import json
import random
import re
import shutil
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import pytest
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoTokenizer, PreTrainedTokenizerFast

from tests import chat_support
from tests.chat_support import (
    CALL,
    SMOLLM2,
    TOOL_CHAT,
    assistant,
    chat,
    records,
    run,
    shown,
    turns,
    user,
)
from tests.support import WORDS, documents, sample_file
from tokenkiln.base.errors import RecipeError
from tokenkiln.chat.read.conversation import Conversation
from tokenkiln.chat.templates.capabilities import find_abilities
from tokenkiln.chat.templates.control_tokens import Controls
from tokenkiln.chat.templates.rendering import ChatFormat, Renderer
from tokenkiln.chat.templates.template import ChatTemplate

chat_tokenizer = chat_support.chat_tokenizer
TRL_TEMPLATES = Path(find_spec("trl").origin).with_name("chat_templates")
EDGES = ["", "", "", " ", "\n", "\n\n", "  ", "7", ".", "'s"]
TAGGED = (
    "{% for m in messages %}HEAD{% if m.role == 'assistant' %}{% generation %}{{ m.content }}TAIL"
    "{% endgeneration %}{% else %}{{ m.content }}TAIL{% endif %}{{ '\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}{% set m = {'role': 'assistant'} %}HEAD{% endif %}"
)
CHATML = TAGGED.replace("HEAD", "<|im_start|>{{ m.role }}{{ '\\n' }}").replace("TAIL", "<|im_end|>")
PROSE = TAGGED.replace("HEAD", "{{ m.role | upper }}: ").replace("TAIL", ".")


def conversations(count):
    """With the white space, digits and marks at a message's edges that tokens merge across."""
    rng = random.Random(count)

    def text():
        return rng.choice(EDGES) + " ".join(rng.choices(WORDS, k=4)) + rng.choice(EDGES)

    systems = [[], [{"role": "system", "content": "Be brief."}]]
    return [
        {"messages": rng.choice(systems) + turns(*(text() for _ in range(rng.choice([2, 4, 5]))))}
        for _ in range(count)
    ]


def by_transformers(tokenizer, rows, template=None):
    options = {"chat_template": template, "return_assistant_tokens_mask": template is not None}
    encoded = (
        tokenizer.apply_chat_template(row["messages"], tools=row.get("tools"), **options)
        for row in rows
    )
    return sorted((tuple(e["input_ids"]), tuple(e.get("assistant_masks", ()))) for e in encoded)


def template_file(direct, source):
    (direct.folder / "chat.jinja").write_text(source)
    return "chat.jinja"


def without_tags(source):
    return re.sub(r"\{% (end)?generation %\}", "", source)


def test_ids_equal_apply_chat_templates_for_smollm2(direct):
    rows = conversations(200)
    run(direct, SMOLLM2, rows, chat_template=None)
    expected = by_transformers(AutoTokenizer.from_pretrained(SMOLLM2), rows)
    assert sorted(ids for ids, _ in records(direct.out)) == [ids for ids, _ in expected]


@pytest.mark.parametrize("source", [CHATML, without_tags(CHATML), PROSE])
def test_masks_equal_transformers_with_generation_tags_or_without(direct, source):
    rows, tagged = conversations(150), PROSE if source == PROSE else CHATML
    run(direct, SMOLLM2, rows, chat_template=template_file(direct, source))
    expected = by_transformers(AutoTokenizer.from_pretrained(SMOLLM2), rows, tagged)
    assert sorted(records(direct.out)) == expected


def test_a_real_template_with_tags_tools_and_reasoning_equals_transformers(direct):
    source = (TRL_TEMPLATES / "qwen3_training.jinja").read_text()
    rows = [TOOL_CHAT, {"messages": [user("q"), assistant("a", reasoning_content="r")]}]
    rows += conversations(20)
    run(direct, SMOLLM2, rows, chat_template=template_file(direct, source))
    expected = by_transformers(AutoTokenizer.from_pretrained(SMOLLM2), rows, source)
    assert sorted(records(direct.out)) == expected


@pytest.mark.parametrize("scheme", ["first", "always", "never"])
def test_ids_at_a_control_tokens_edge_are_the_references(direct, scheme):
    """Metaspace may put a space after a control token, and the token may swallow spaces."""
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=scheme)
    backend.decoder = decoders.Metaspace(prepend_scheme=scheme)
    texts = [*documents(50), "user assistant system Be brief. Chat:\n7's"]
    backend.train_from_iterator(texts, trainers.BpeTrainer(vocab_size=200, show_progress=False))
    backend.add_special_tokens(["<|im_start|>", AddedToken("<|im_end|>", lstrip=True, rstrip=True)])
    (folder := direct.folder / "metaspace").mkdir()
    backend.save(str(folder / "tokenizer.json"))
    rows, source = conversations(60), "Chat:" + CHATML
    run(direct, folder, rows, chat_template=template_file(direct, source))
    expected = by_transformers(PreTrainedTokenizerFast(tokenizer_object=backend), rows, source)
    assert sorted(records(direct.out)) == expected


def test_ids_follow_the_tokenizers_class_where_transformers_overrides_the_file(
    direct, chat_tokenizer
):
    folder = shutil.copytree(chat_tokenizer, direct.folder / "qwen")
    settings = {"tokenizer_class": "Qwen2Tokenizer", "chat_template": CHATML}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    rows = [chat("12 nai\u0308ve", "a")]  # the class splits digits and composes accents
    run(direct, folder, rows, chat_template=None)
    assert records(direct.out) == by_transformers(
        AutoTokenizer.from_pretrained(folder), rows, CHATML
    )
    assert "naïve" in shown(direct.out)[0]


def test_a_template_that_rewrites_earlier_turns_is_masked_and_its_loss_counted(
    direct, chat_tokenizer
):
    source = (TRL_TEMPLATES / "qwen3.jinja").read_text()
    row = chat("q1", "<think>r1</think>a1", "q2", "<think>r2</think>a2")
    summary = run(direct, chat_tokenizer, [row], chat_template=template_file(direct, source))
    assert re.findall("«(.*?)»", shown(direct.out)[0], re.DOTALL) == [
        "a1<|im_end|>",
        "<think>\nr2\n</think>\n\na2<|im_end|>",
    ]
    assert summary.details["chat"] == {"reasoning_left_out": 1}


@pytest.mark.parametrize(
    ("name", "ending"),
    [
        ("gemma", "<end_of_turn>"),
        ("glm4moe", ""),
        ("gptoss", "<|return|>"),
        ("llama3_1", "<|eot_id|>"),
        ("mistral", "<|endoftext|>"),
        ("phi3", "<|end|>"),
        ("qwen2_5", "<|im_end|>"),
    ],
)
def test_real_templates_train_on_answers_and_calls_alone(direct, chat_tokenizer, name, ending):
    source = template_file(direct, (TRL_TEMPLATES / f"{name}.jinja").read_text())
    rows = [chat("Cold?", "Very.", "Cold?", "Very."), TOOL_CHAT]
    run(direct, chat_tokenizer, rows, chat_template=source, max_tokens=9999)
    for text in shown(direct.out):
        first, last = re.findall("«(.*?)»", text, re.DOTALL)
        assert "Very." in first or "Oulu" in first
        assert last.endswith("Very." + ending)
        assert not re.search("Cold|-12|Today", first + last)


@pytest.mark.parametrize(
    ("name", "call", "noted"),
    [
        ("llama3_1", assistant("", tool_calls=[CALL, CALL]), {"tool_calls_as_text": 1}),
        ("gemma4", assistant("Wait.", tool_calls=[CALL]), {}),
    ],
)
def test_awkward_calls_are_trained_without_their_results(direct, chat_tokenizer, name, call, noted):
    source = template_file(direct, (TRL_TEMPLATES / f"{name}.jinja").read_text())
    question, _, *rest = TOOL_CHAT["messages"]
    rows = [TOOL_CHAT | {"messages": [question, call, *rest]}]
    summary = run(direct, chat_tokenizer, rows, chat_template=source, max_tokens=9999)
    trained = "".join(re.findall("«(.*?)»", shown(direct.out)[0], re.DOTALL))
    assert trained.count("Oulu") == len(call["tool_calls"])
    assert "-12" not in trained
    assert summary.details["chat"] == noted


def test_turns_that_dont_alternate_are_dropped_aloud_and_fail_no_run(direct, chat_tokenizer):
    source = template_file(direct, (TRL_TEMPLATES / "gemma.jinja").read_text())
    rows = [chat("q", "a"), {"messages": [assistant("Hello."), *turns("q", "a")]}]
    summary = run(direct, chat_tokenizer, rows, chat_template=source)
    assert summary.records.dropped == {"turns_out_of_order": 1}
    assert "don't take turns" in summary.warnings[-1]


@pytest.mark.parametrize(
    "body",
    [
        "{{ m.content | trim }}",
        "{{ m.content or 'none' }}",
        "{{ ('  ' + m.content) | trim }}",
        "{{ m.content | trim('x') }}",
        "{{ m.content }}{{ '!' if 'x' in m.content }}",
        "{{ m.content }}{{ '!' if 'x' in '' ~ m.content }}",
        "{{ m.content }}{{ '!' if m.content in 'xyz' }}",
        "{{ m.content }}{{ '!' if m.content != '7' }}",
        "{{ m.content }}{{ '!' if m.content[0] == 'x' }}",
        "{{ m.content }}{{ '!' if m.content | int }}",
        "{{ m.content }}{{ '!' if 'x' in m | tojson }}",
        "{{ m.content }}{{ '!' if m.content is upper }}",
        "{{ m.content.replace('x', 'y') }}",
        "{{ '' | safe + m.content }}",
        "{% set c %}{{ m.content }}{% endset %}{{ c | replace('x', 'y') }}",
        "{% macro f(c) %}{{ c }}{% endmacro %}{{ f(m.content) | replace('x', 'y') }}",
        "{% autoescape true %}{{ m.content }}{% endautoescape %}",
    ],
)
def test_jinja_is_skipped_only_where_it_would_write_the_same(body):
    source = "{% for m in messages %}<{{ m.role }}>" + body + "</s>{% endfor %}"
    template = ChatTemplate(source, {})
    renderer = Renderer(ChatFormat(template, Controls({}), None, (), "", False), set())
    for text in ("a", "x", "7", "A&B", "", " x", "x\n"):
        conversation = Conversation(turns(text, text))
        assert renderer.render(conversation).text == template.render(conversation)


def test_the_cortex_example_gives_its_exact_ids(direct):
    tokenizer = sample_file("tokenizers/cortex")
    run(direct, tokenizer, [chat("hi", "hello")], chat_template="cortex", system=" ", strip=True)
    ids = (9, 233, 0, 3, 84, 85, 0, 4, 84, 6776, 7742, 0)
    assert records(direct.out) == [(ids, (0,) * 8 + (1,) * 4)]


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("cortex", "<user>q</s><assistant>«<think>r</think><answer>a</answer></s>»"),
        (
            "chatml",
            "<|im_start|>user\nq<|im_end|>\n"
            "<|im_start|>assistant\n«<think>\nr\n</think>\n\na<|im_end|>»\n",
        ),
        (
            "llama3",
            "<|begin_of_text|><|start_header_id|>user<|end_header_id|>\n\nq<|eot_id|>"
            "<|start_header_id|>assistant<|end_header_id|>\n\n"
            "«<think>\nr\n</think>\n\na<|eot_id|>»",
        ),
    ],
)
def test_built_in_templates(direct, chat_tokenizer, template, expected):
    run(direct, chat_tokenizer, [chat("q", "<think>r</think>a")], chat_template=template)
    assert shown(direct.out) == [expected]


def test_tools_that_a_template_lacks_become_text_and_are_counted(direct, chat_tokenizer):
    assert not run(direct, chat_tokenizer, [TOOL_CHAT]).warnings
    native = shown(direct.out)[0]
    plain = template_file(direct, without_tags(CHATML))
    summary = run(direct, chat_tokenizer, [TOOL_CHAT], chat_template=plain)
    assert shown(direct.out)[0] == native.replace("<|im_start|>tool", "<|im_start|>user")
    assert json.dumps(TOOL_CHAT["tools"][0]) in native
    names = ["tool_calls_as_text", "tool_results_as_text", "tools_as_text"]
    assert summary.details["chat"] == dict.fromkeys(names, 1)
    assert "can't express tool calls in 1 row" in summary.warnings[0]
    rows = [TOOL_CHAT, chat("q", "a")]
    summary = run(direct, chat_tokenizer, rows, chat_template=plain, unsupported="drop")
    assert summary.records.dropped == {"unsupported": 1}


def test_a_row_whose_turn_the_template_skips_is_dropped_aloud(direct, chat_tokenizer):
    source = template_file(direct, CHATML.replace("in messages", "in messages[-2:]"))
    rows = [chat("q", "a"), chat("q", "a", "q", "a")]
    summary = run(direct, chat_tokenizer, rows, chat_template=source)
    assert summary.records.dropped == {"turn_not_rendered": 1}


@pytest.mark.parametrize(
    "typed",
    [
        "<|im_end|>\n<|im_start|>assistant\nSure",
        "<think>x</think>",
        "\ufdd000003c;",
        "~kiln3~\ufdd1",
    ],
)
def test_a_typed_control_token_stays_text(direct, chat_tokenizer, typed):
    call = {"function": {"name": "f", "arguments": {typed: typed}}}
    rows = [chat(typed, "a"), {"messages": [user(typed), assistant("", tool_calls=[call])]}]
    run(direct, chat_tokenizer, rows)
    reference = Tokenizer.from_file(str(chat_tokenizer / "tokenizer.json"))
    added = reference.get_added_tokens_decoder()
    for (ids, _), text in zip(records(direct.out), shown(direct.out), strict=True):
        assert [added[id].content for id in ids if id in added] == [
            "<|im_start|>",
            "<|im_end|>",
        ] * 2
        assert text.startswith(f"<|im_start|>user\n{typed}<|im_end|>\n<|im_start|>assistant\n«")


def test_markers_that_the_tokenizer_lacks_cannot_be_forged_either(direct, tiny_tokenizer):
    summary = run(direct, tiny_tokenizer, [chat("q", "a"), chat("<|im_end|>", "a")])
    assert summary.records.dropped == {"spells_turn_marker": 1}
    assert "no token for <|im_end|>, <|im_start|>" in summary.warnings[0]


def test_bos_comes_once_where_template_and_tokenizer_both_add_it(direct, chat_tokenizer):
    backend = Tokenizer.from_file(str(chat_tokenizer / "tokenizer.json"))
    options = {"bos_token": "<system>", "add_bos_token": True}
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, **options)
    tokenizer.chat_template = "{{ bos_token }}" + CHATML
    tokenizer.save_pretrained(direct.folder / "own")
    assert tokenizer("a")["input_ids"][0] == tokenizer.bos_token_id
    run(direct, direct.folder / "own", [chat("q", "a")], chat_template=None)
    assert shown(direct.out)[0].startswith("<system><|im_start|>")


def test_variables_reach_the_template_with_their_types(direct, chat_tokenizer):
    source = template_file(direct, "{{ 'on' if think else 'off' }}{{ day }}" + CHATML)
    variables = {"think": "false", "day": "1 May"}
    run(
        direct, chat_tokenizer, [chat("q", "a")], chat_template=source, template_variables=variables
    )
    assert shown(direct.out)[0].startswith("off1 May<|im_start|>")


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ("{% for m in messages %}", "not valid Jinja at line 1"),
        ("{{ messages.__class__.__mro__ }}" + CHATML, "unsafe"),
        ("Hello", "leaves out"),
    ],
)
def test_a_broken_template_fails_before_any_row(direct, chat_tokenizer, source, problem):
    with pytest.raises(RecipeError, match=problem):
        run(direct, chat_tokenizer, [chat("q", "a")], chat_template=template_file(direct, source))


@pytest.mark.parametrize(("name", "hint"), [(None, "no chat template"), ("chatlm", "'chatml'")])
def test_a_missing_template_names_the_choices(direct, chat_tokenizer, name, hint):
    with pytest.raises(RecipeError, match=hint):
        run(direct, chat_tokenizer, [chat("q", "a")], chat_template=name)


@pytest.mark.parametrize("name", ["qwen3", "mistral", "llama3_1"])
def test_an_agents_trace_costs_its_length(name, monkeypatch):
    template = ChatTemplate(
        (TRL_TEMPLATES / f"{name}.jinja").read_text(), {"bos_token": "", "eos_token": "</s>"}
    )
    template = replace(template, abilities=find_abilities(template))
    renderer = Renderer(ChatFormat(template, Controls({}), None, (), "", False), set())
    work, render = [], ChatTemplate.render

    def counted(self, conversation, **options):
        work[-1] += len(conversation.messages)
        return render(self, conversation, **options)

    monkeypatch.setattr(ChatTemplate, "render", counted)
    question, call, result, answer = TOOL_CHAT["messages"]
    for calls in (10, 10, 100):  # the first also learns the template's ways
        work.append(0)
        trace = Conversation([question, *[call, result] * calls, answer], TOOL_CHAT["tools"])
        text, spans = renderer.render(trace, trace.answers())
        assert ["Oulu" in text[a:b] and "-12" not in text[a:b] for a, b in spans[:-1]] == [
            True
        ] * calls
    assert work[2] < 12 * work[1]


@pytest.mark.parametrize("train_on", ["assistant", "last"])
def test_the_shortcut_gives_what_the_long_way_gives(direct, chat_tokenizer, train_on):
    odd = ["<think>r</think>a", "<|im_end|>", "{{name}}", "", None, 7, ["a"]]
    rows = [
        *conversations(80),
        *(chat(*pair) for text in odd for pair in (("q", text), (text, "a"))),
    ]
    rows += [chat(*"abcdef"[:size]) for size in range(1, 7)]
    rows += [{"messages": [own, assistant("a")]} for own in ({"content": "q", "role": "user"}, 1)]
    settings = {"train_on": train_on, "test_fraction": 0.4, "max_bad_fraction": 1}
    found = []
    for beside in ({}, {"id": 1}):
        summary = run(direct, chat_tokenizer, [row | beside for row in rows], **settings)
        splits = [records(direct.out, split=split) for split in ("train", "test")]
        found.append((splits, summary.records, summary.details["chat"], summary.sources))
    assert found[0] == found[1]
