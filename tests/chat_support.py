"""Helpers for the tests of the chat flows."""

from itertools import groupby

import numpy as np
import pytest
from tokenizers import AddedToken, Tokenizer

import tokenkiln
from tests.support import train_tokenizer, write_jsonl

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONTROLS = ["<|im_start|>", "<|im_end|>", "</s>", "<system>", "<user>", "<assistant>"]
WEATHER = {
    "type": "function",
    "function": {
        "name": "weather",
        "description": "Today's weather.",
        "parameters": {
            "type": "object",
            "properties": {"city": {"type": "string", "description": "Where."}},
            "required": ["city"],
        },
    },
}
CALL = {"type": "function", "function": {"name": "weather", "arguments": {"city": "Oulu"}}}


def user(content):
    return {"role": "user", "content": content}


def assistant(content, **more):
    return {"role": "assistant", "content": content, **more}


def turns(*texts):
    return [(user, assistant)[number % 2](text) for number, text in enumerate(texts)]


def chat(*texts):
    return {"messages": turns(*texts)}


TOOL_CHAT = {
    "messages": [
        user("Cold?"),
        assistant("", tool_calls=[CALL]),
        {"role": "tool", "content": "-12"},
        assistant("Very."),
    ],
    "tools": [WEATHER],
}


@pytest.fixture(scope="session")
def chat_tokenizer(tmp_path_factory):
    """The tiny tokenizer with control tokens. As in Qwen3, <think> is added but not special."""
    folder = tmp_path_factory.mktemp("chat-tokenizer")
    path = str(train_tokenizer(folder) / "tokenizer.json")
    tokenizer = Tokenizer.from_file(path)
    tokenizer.add_special_tokens(CONTROLS)
    tags = ("<think>", "</think>", "<answer>", "</answer>")
    tokenizer.add_tokens([AddedToken(tag, normalized=False) for tag in tags])
    tokenizer.save(path)
    return folder


def run(direct, tokenizer, rows, flow="sft", **settings):
    write_jsonl(direct.folder / "rows.jsonl", rows)
    defaults = {"sources": ["rows.jsonl"], "chat_template": "chatml"}
    return direct.call(flow=flow, tokenizer=tokenizer, **defaults | settings)


def records(output, part=None, split="train"):
    """Each record's ids and mask, as tuples."""
    rows = tokenkiln.open(output)[split]
    rows = rows.part(part) if part else rows
    masks = (rows.mask(at) for at in range(len(rows)))
    return [
        (tuple(ids.tolist()), tuple((np.zeros_like(ids) if mask is None else mask).tolist()))
        for ids, mask in zip(rows, masks, strict=True)
    ]


def shown(output, part=None, split="train"):
    """Each record as text, with its trained runs in «»."""
    tokenizer = Tokenizer.from_file(str(output / "tokenizer" / "tokenizer.json"))

    def show(ids, mask):
        for is_trained, pairs in groupby(zip(ids, mask, strict=True), key=lambda pair: pair[1]):
            text = tokenizer.decode([id for id, _ in pairs], skip_special_tokens=False)
            yield f"«{text}»" if is_trained else text

    return ["".join(show(*record)) for record in records(output, part, split)]
