"""One property, over every chat template that TRL ships and those that are built in."""

import json
import random
import re
from dataclasses import replace
from importlib.util import find_spec
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from jinja2 import TemplateError
from tokenizers import Tokenizer
from transformers import PreTrainedTokenizerFast

import tokenkiln.chat
from tests.chat_support import WEATHER, assistant, user
from tests.support import train_tokenizer
from tokenkiln.chat.encode.ids_and_masks import Parted, encode
from tokenkiln.chat.read.conversation import Conversation
from tokenkiln.chat.templates.capabilities import find_abilities
from tokenkiln.chat.templates.control_tokens import Controls
from tokenkiln.chat.templates.export import standalone_source
from tokenkiln.chat.templates.rendering import ChatFormat, Renderer
from tokenkiln.chat.templates.template import ChatTemplate
from tokenkiln.records.rows import BadRow, Dropped
from tokenkiln.store.workspace import Workspace
from tokenkiln.tokenizers.spec import TokenizerSpec
from tokenkiln.tokenizers.stage import open_tokenizer

FOLDERS = [
    Path(find_spec("trl").origin).with_name("chat_templates"),
    Path(tokenkiln.chat.__file__).parent,
]
SOURCES = {
    path.stem: path.read_text()
    for folder in FOLDERS
    for path in sorted(folder.glob("*.jinja"))
    if path.stem != "fitting"
}
SPECIALS = {"bos_token": "<s>", "eos_token": "</s>"}
CONTROL = re.compile(r"<\|[\w:]+\|?>|<\w+\|>|<｜[^<>\s]+｜>|<\w+_of_\w+>|\[/?[A-Z_]{4,}\]")


@pytest.fixture(scope="module")
def tokenizers(tmp_path_factory):
    """Ours and the reference, with the control tokens of all the templates."""
    folder = train_tokenizer(tmp_path_factory.mktemp("every-template"))
    backend = Tokenizer.from_file(str(folder / "tokenizer.json"))
    found = {token for source in SOURCES.values() for token in CONTROL.findall(source)}
    backend.add_special_tokens(sorted({*found, *SPECIALS.values()}))
    backend.save(str(folder / "tokenizer.json"))
    workspace = Workspace(tmp_path_factory.mktemp("workspace"))
    ours = open_tokenizer(TokenizerSpec(path=str(folder)), workspace)
    return ours, PreTrainedTokenizerFast(tokenizer_object=backend, **SPECIALS)


def conversation(rng, exchanges, with_tools):
    """Each text is a word of its own, whose first letter says whose it is."""
    numbers = count()

    def word(letter):
        return f"{letter}zq{next(numbers)}x"

    def answer(content, **more):
        return assistant(content, **more, **rng.choice([{}, {"reasoning_content": word("R")}]))

    messages = rng.choice([[], [{"role": "system", "content": word("S")}]])
    for _ in range(exchanges):
        messages.append(user(word("U") + rng.choice(["", " ", "\n"])))
        for _ in range(rng.randint(1, 2) if with_tools else 0):
            calls = [
                {
                    "type": "function",
                    "function": {"name": "weather", "arguments": {"city": word("C")}},
                }
                for _ in range(rng.randint(1, 2))
            ]
            messages.append(answer("", tool_calls=calls))
            messages += [
                {"role": "tool", "content": rng.choice([word("T"), word("T"), ""])} for _ in calls
            ]
        messages.append(answer(word("A")))
    return Conversation(messages, [WEATHER] if with_tools else None)


def words(value):
    return set(re.findall(r"[A-Z]zq\d+x", value if isinstance(value, str) else json.dumps(value)))


@pytest.mark.parametrize("name", SOURCES)
def test_ids_are_transformers_and_the_mask_is_the_trained_turns(tokenizers, name):
    ours, reference = tokenizers
    template = ChatTemplate(SOURCES[name], SPECIALS)
    try:
        template = replace(template, abilities=find_abilities(template))
    except BadRow:
        with pytest.raises(
            (AssertionError, TemplateError)
        ):  # it is for lists of parts, and shows no plain text
            text = reference.apply_chat_template(
                [user("Uzq0x"), assistant("Azq1x")], chat_template=template.source, tokenize=False
            )
            assert len(words(text)) == 2
        return
    controls = Controls(ours.facts["special_tokens"])
    chat = ChatFormat(template, controls, ours.encoder, (), "", False)
    renderer, rng, cases = Renderer(chat, set()), random.Random(name), []
    for exchanges, with_tools in ((1, False), (5, False), (1, True), (3, True)):
        given = conversation(rng, exchanges, with_tools)
        trained = given.answers()[exchanges > 1 :]
        try:
            cases.append((given, trained, renderer.render(given, trained)))
        except Dropped:
            assert with_tools
    exported = standalone_source(template, {}, renderer.needs, in_rows=False)
    tokens, masks, _ = encode(chat, [Parted.of(own, chat) for *_, own in cases], 2**30)
    for (given, trained, rendered), ids, mask in zip(cases, tokens, masks, strict=True):
        theirs = reference.apply_chat_template(*given, chat_template=exported)["input_ids"]
        assert ids.tolist() == theirs
        under = words(reference.decode(ids[mask == 1]))
        expected = words([given.messages[at] for at in trained]) & words(rendered.text)
        if "endgeneration" in template.source:  # its tags may leave the reasoning out
            expected -= {word for word in expected - under if word[0] == "R"}
        assert under == expected
        header = r"(?<!to=)(?<!<\|)user|ipython"  # GLM's answers end in <|user|>
        assert not re.search(header, reference.decode(ids[mask == 1]))
        assert words([m["content"] for m in given.messages]) <= words(rendered.text)
        for end in np.flatnonzero(np.diff(np.append(mask, 0).astype(int)) == -1):
            last, following = (reference.decode(own) for own in (ids[: end + 1], ids[end + 1 :]))
            if re.search(r"Azq\d+x\s*\Z", last):  # only where the template has no end token
                assert re.match(r"\s*(<\|user\|>|\[INST\]|USER|\Z)", following)
