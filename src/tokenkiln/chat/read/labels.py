"""What a row says of its own answer: whether it is good, and what the right one is."""

from typing import Any

from tokenkiln.chat.read.cells import Cells
from tokenkiln.chat.read.column_names import REFERENCES, VERDICTS
from tokenkiln.chat.read.multiple_choice import as_choice
from tokenkiln.chat.read.parse_cell import first_of, parsed
from tokenkiln.records.rows import BadRow

GUESSED_FALSE, OTHER_LABEL = "label_read_as_false", "label_of_another_kind"
_WORDS = {
    **dict.fromkeys(("true", "1", "1.0", "yes", "good", "desirable"), True),
    **dict.fromkeys(("chosen", "accepted", "correct", "thumbs_up"), True),
    **dict.fromkeys(("false", "0", "0.0", "-1", "-1.0", "no", "bad", "undesirable"), False),
    **dict.fromkeys(("rejected", "incorrect", "thumbs_down"), False),
}


def is_verdict(value: Any) -> bool:
    return str(value).strip().lower() in _WORDS


def label_of(cells: Cells) -> bool | None:
    """Whether the answer is desirable, as KTO's rows say it. None if the row doesn't."""
    if (name := cells.find(VERDICTS)) is None:
        steps = cells.get("labels") if "completions" in cells.used else None
        is_stepwise = isinstance(steps, list) and "label" not in cells.named
        return all(cells.take("label", "labels")) if is_stepwise else None
    word = str(cells[name]).strip().lower()
    if (label := _WORDS.get(word)) is None:
        if "label" in cells.named:
            raise BadRow(
                f"'{cells.column(name)}', which `fields.label` names, is not true or false"
            )
        cells.remarks.add(OTHER_LABEL)
        return None
    if not label and word != "false" and name == "label" and "label" not in cells.named:
        cells.remarks.add(GUESSED_FALSE)
    cells.take("label", name)
    return label


def reference_of(cells: Cells) -> Any:
    """Text, or a list or a mapping as the row has it."""
    graded = parsed(cells.get("reward_model"))  # as verl's data sets hold it
    if isinstance(graded, dict) and (value := first_of(graded, REFERENCES)) is not None:
        cells.take("answer", "reward_model")
    elif (name := cells.find(REFERENCES)) and not (name == "answers" and cells.layout == "pairs"):
        value = as_choice(cells, cells[name])
        if name == "answers" and isinstance(marked := parsed(value), dict):
            value = marked.get("text", value)  # SQuAD's, without their places
        cells.used[cells.column(name)] = "answer"
    else:
        return None
    return value if isinstance(value, list | dict) else str(value)
