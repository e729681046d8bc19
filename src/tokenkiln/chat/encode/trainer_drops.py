"""Dropping the rows that a trainer would take wrongly. Its format says which those are."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

from tokenkiln.chat.encode.examples import Examples, each_record
from tokenkiln.chat.read.conversation import Json
from tokenkiln.chat.templates.rendering import ChatFormat, Renderer
from tokenkiln.records.ledger import Ledger
from tokenkiln.records.rows import Dropped, Row
from tokenkiln.records.views import View
from tokenkiln.store.keys import Versioned
from tokenkiln.store.stages import Facts, stage


class Refusal(Versioned, ABC):
    """A frozen dataclass."""

    @abstractmethod
    def bears_on(self, examples: Examples) -> bool: ...

    @abstractmethod
    def reason(self, data: Json, examples: Examples, renderer: Renderer) -> str | None:
        """Why the trainer can't have this example, if it can't."""


@stage("screen", version=2, cost="small", libraries=("jinja2",))
def screen(
    out: Path, view: View, examples: Examples, chat: ChatFormat, refusals: Sequence[Refusal]
) -> Facts:
    ledger, renderer = Ledger(out), Renderer(chat, set())

    def check(row: Row) -> None:
        data = examples.reader.example(row, set()).data
        for refusal in refusals:
            if reason := refusal.reason(data, examples, renderer):
                raise Dropped(reason)

    for _ in each_record(view, ledger, check):
        pass
    return ledger.close()
