"""A flow's examples: read from a view's rows, and rendered as the texts to encode."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal, TypeVar

from tokenkiln.base.errors import RecipeError
from tokenkiln.chat.read.checks import TwoReadings
from tokenkiln.chat.read.column_names import VARIABLES
from tokenkiln.chat.read.conversation import Conversation, Json
from tokenkiln.chat.read.reader import ChatReader
from tokenkiln.chat.templates.rendering import Rendered, Renderer
from tokenkiln.chat.templates.sandbox import to_json
from tokenkiln.records.each_row import each_row
from tokenkiln.records.ledger import Ledger
from tokenkiln.records.rows import BadRow, Dropped, Row, without_nulls
from tokenkiln.records.views import View

Record = TypeVar("Record")
TrainOn = Literal["assistant", "last", "all"]
_COLUMNS = {
    "preference": (("chosen-", True), ("rejected-", True)),
    "prompts": (("", False), ("answer-", False)),
}


@dataclass(frozen=True)
class Examples:
    reader: ChatReader
    train_on: TrainOn = "assistant"

    @property
    def columns(self) -> tuple[tuple[str, bool], ...]:
        """The prefix of each run of tokens that an example has, and whether it has a mask."""
        return _COLUMNS.get(self.reader.kind, (("", True),))

    def render(self, data: Json, renderer: Renderer) -> list[Rendered]:
        """A text for each of the columns."""
        if self.reader.kind == "preference":
            return [_completed(data, side, renderer) for side in ("chosen", "rejected")]
        if self.reader.kind == "unpaired":
            if "completion" not in data:
                raise RecipeError(
                    "`unpaired` can count tokens only once a pair has become two rows. Put that "
                    "`measure` after every step but those that only measure and drop."
                )
            return [_completed(data, "completion", renderer)]
        if self.reader.kind == "prompts":
            answer = data.get("answer", "")
            text = answer if isinstance(answer, str) else to_json(answer)
            return [rendered_prompt(data, renderer), renderer.plain(text)]
        whole, values = Conversation(data["messages"], data.get("tools")), data.get(VARIABLES)
        if self.train_on == "all":
            text = renderer.render(whole, values=values).text
            return [Rendered(text, [(0, len(text))])]
        answers = whole.answers()[-1 if self.train_on == "last" else 0 :]
        return [renderer.render(whole, answers, values=values)]


def rendered_prompt(data: Json, renderer: Renderer) -> Rendered:
    prompt = Conversation(data["prompt"], data.get("tools"))
    return renderer.render(prompt, prompt=True, values=data.get(VARIABLES))


def _completed(data: Json, side: str, renderer: Renderer) -> Rendered:
    whole = Conversation(data["prompt"] + data[side], data.get("tools"))
    return renderer.render(whole, whole.answers(len(data["prompt"])), values=data.get(VARIABLES))


def each_record(
    view: View, ledger: Ledger, read: Callable[[Row], Record], split_by: str | None = None
) -> Iterator[tuple[int, Record, int | None]]:
    """What `read` makes of each row, and its group. The ledger gets those refused or dropped."""
    for index, row, group in each_row(view, ledger, split_by):
        try:
            if view.shard.container != "jsonl":
                row = {name: without_nulls(value) for name, value in row.items()}
            record = read(row)
        except TwoReadings as doubt:
            raise RecipeError(f"{view.place(index)}: {doubt}") from None
        except BadRow as bad:
            ledger.reject(index, bad)
        except RecursionError:
            ledger.reject(index, "nested too deeply; flatten the row")
        except Dropped as dropped:
            ledger.drop(index, str(dropped))
        else:
            yield index, record, group
