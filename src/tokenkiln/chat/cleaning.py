"""From a shard's rows to cleaned conversations."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from tokenkiln.chat.conversation import ASSISTANT, SYSTEM, Conversation, Message
from tokenkiln.chat.layouts import no_response, read_conversation
from tokenkiln.chat.messages import new_message
from tokenkiln.chat.reasoning import ANY_TAG
from tokenkiln.records.ledger import Ledger
from tokenkiln.sources.rows import BadRow, Row
from tokenkiln.sources.shards import Shard
from tokenkiln.text.replacing import replacer

Record = TypeVar("Record")
_PLACEHOLDER = re.compile(r"\{\{(name|author)\}\}", re.IGNORECASE | re.ASCII)


class Dropped(Exception):
    """A sound row that is left out. Its message is the reason, as the account names it."""


@dataclass(frozen=True)
class Cleaning:
    """How a source's rows become conversations."""

    layout: str | None
    field: str | None
    replace: Mapping[str, str]
    strip: bool
    system: str | None
    identity: Mapping[str, str] | None

    def read(self, row: Row, notes: set[str]) -> Conversation:
        """A conversation that has an assistant's turn, or BadRow."""
        conversation = read_conversation(row, self.layout, self.field)
        if not any(message["role"] == ASSISTANT for message in conversation.messages):
            raise no_response(row)
        return self.clean(conversation, notes)

    def clean(self, conversation: Conversation, notes: set[str]) -> Conversation:
        """`notes` gains the name of whatever looks wrong and is kept as it is."""
        messages = []
        for given in conversation.messages:
            message = given.copy()
            content = message["content"] = self.text(message["content"])
            if message["role"] == ASSISTANT:
                if self.replace or "reasoning_content" in message:
                    # Parsed again, because `replace` may have mended the tags.
                    reasoning = self.text(message.pop("reasoning_content", ""))
                    message.update(new_message(ASSISTANT, content, reasoning))
                if "<" in content and ANY_TAG.search(message["content"]):
                    notes.add("malformed_tags")
                if "{" in content and _PLACEHOLDER.search(content):
                    notes.add("unfilled_placeholders")
            messages.append(message)
        if self.system is not None and messages[0]["role"] != SYSTEM:
            messages.insert(0, Message(role=SYSTEM, content=self.system))
        return Conversation(messages, conversation.tools)

    def text(self, text: str) -> str:
        text = self._replace(text)
        if identity := self.identity:  # after `replace`, which would otherwise change the new name
            text = _PLACEHOLDER.sub(lambda match: identity[match[1].lower()], text)
        return text.strip() if self.strip else text

    @cached_property
    def _replace(self) -> Callable[[str], str]:
        return replacer(self.replace)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_replace"}


def each_record(
    shard: Shard, ledger: Ledger, read: Callable[[Row], Record]
) -> Iterator[tuple[int, Record]]:
    """What `read` makes of each row. The ledger gets those that it refuses or drops."""
    for index, row in shard.rows(ledger):
        try:
            record = read(_without_nulls(row) if shard.container == "arrow" else row)
        except BadRow as bad:
            ledger.reject(index, bad)
        except RecursionError:
            ledger.reject(index, "nested too deeply; flatten the row")
        except Dropped as dropped:
            ledger.drop(str(dropped))
        else:
            yield index, record


def _without_nulls(value: Any) -> Any:
    """Arrow gives every object the keys of all its neighbours, as nulls."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value
