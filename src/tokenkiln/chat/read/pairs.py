"""The ways in which a row can hold a better and a worse answer."""

from operator import itemgetter
from typing import Any

from tokenkiln.chat.read.cell_turns import turns_or_text
from tokenkiln.chat.read.cells import Cells
from tokenkiln.chat.read.column_names import PAIRS, RIVALS
from tokenkiln.chat.read.conversation import ASSISTANT, SYSTEM, USER, Conversation, Message
from tokenkiln.chat.read.layouts import find_turns, no_turns
from tokenkiln.chat.read.messages import SPEAKER, read_transcript
from tokenkiln.chat.read.system_and_tools import complete
from tokenkiln.records.rows import BadRow, Dropped, Row

_PREFERENCES = ("better_response_id", "better", "preferred", "preference", "winner", "label")
_SIGNED = ("overall_preference", "preference_strength")
"""HelpSteer's: below zero if the first answer is the better."""
_MAY_PAIR = {"completions", "answers", *(second for _, second in (*PAIRS, *RIVALS))}
_RANKINGS = (
    ("completions", "completion", "score", True),  # Gemini
    ("completions", "completion", "rank", False),  # NeMo RL
    ("completions", "response", "overall_score", True),  # UltraFeedback
    ("answers", "answer", "rank", False),  # Nectar
)
"""A column of answers, the keys of each one's text and grade, and whether higher is better."""


def read_pair(
    row: Row, layout: str | None, field: str | None, better_column: str | None
) -> tuple[Conversation, Conversation]:
    """The chosen and the rejected conversation, each with the prompt."""
    cells = Cells.of(row)
    _lift_candidates(cells)
    better, worse = _sides(cells, better_column)
    found = find_turns(cells, layout, field)
    prompt = found[0] if found else []
    rejected = _turns(cells, "rejected", worse, has_prompt=bool(prompt))
    if better is None:  # as in ms-swift, the turns end in the chosen answer
        asked = max((at + 1 for at, m in enumerate(prompt) if m["role"] == USER), default=0)
        prompt, chosen = prompt[:asked], prompt[asked:] or [Message(role=ASSISTANT, content="")]
    else:
        chosen = _turns(cells, "chosen", better, has_prompt=bool(prompt))
    sides = [chosen, rejected]
    if all(side[0]["role"] in (SYSTEM, USER) for side in sides):  # they repeat the prompt
        has_system = bool(prompt) and prompt[0]["role"] == SYSTEM and sides[0][0]["role"] != SYSTEM
        prompt = prompt[:has_system]
    elif not prompt:
        is_empty = None in (cells.get(better or worse), cells.get(worse))
        raise Dropped("empty_answer") if is_empty else no_turns(cells, layout, field)
    elif prompt[-1]["role"] == ASSISTANT and prompt[-1:] in sides:  # `messages` is one side, whole
        prompt = prompt[:-1]
    cells.layout = "pairs"
    return complete(cells, prompt + sides[0]), complete(cells, prompt + sides[1])


def holds_pair(row: Row) -> bool:
    cells = Cells.of(row)
    if _MAY_PAIR.isdisjoint(cells):
        return _candidates(cells) is not None
    return bool(_named(cells) or _rivals(cells) or _ranked(cells))


def prompt_length(chosen: list[Message], rejected: list[Message]) -> int:
    """The most turns that both sides share and then answer."""
    length = 0
    for at, (first, second) in enumerate(zip(chosen, rejected, strict=False)):
        if first["role"] == second["role"] == ASSISTANT:
            length = at
        if first != second:
            break
    if all(message["role"] == SYSTEM for message in chosen[:length]):
        raise BadRow("'chosen' and 'rejected' are not two answers to one prompt")
    return length


def _has(cells: Cells, names: tuple[str, ...]) -> bool:
    return all(cells.get(name) is not None for name in names)


def _rivals(cells: Cells) -> tuple[str, str] | None:
    return next((pair for pair in RIVALS if _has(cells, pair)), None)


def _named(cells: Cells) -> tuple[str | None, str] | None:
    """The two columns. One may be empty, but not a flag."""
    for better, worse in PAIRS:
        if better in cells and worse in cells:
            values = cells[better], cells[worse]
            is_plain_row = better in ("response", "messages") and values[1] is None
            if not (is_plain_row or values == (None, None) or bool in map(type, values)):
                return better, worse
    return (None, "rejected_response") if _has(cells, ("messages", "rejected_response")) else None


def _sides(cells: Cells, better_column: str | None) -> tuple[str | None, str]:
    rivals = _rivals(cells)
    if not (better_column and rivals) and (named := _named(cells)):
        return named
    if not rivals:
        if "rejected_response" in cells or {"chosen", "rejected"} <= cells.keys():
            raise Dropped("empty_answer")
        raise BadRow(
            f"no pair in the columns {cells.listing()}; expected chosen and rejected, or "
            "response_0 and response_1 (name others in the source's `fields`)"
        )
    name = cells.add(better_column) if better_column else cells.find((*_SIGNED, *_PREFERENCES))
    if name is None or cells[name] is None:
        column = better_column or _PREFERENCES[0]
        raise BadRow(f"no column '{column}' to say which response is better; set `better_column`")
    verdict = str(cells.take("better", name)).strip().lower().removesuffix(".0")
    labels = [rival[-1] for rival in rivals]
    if name in _SIGNED and verdict.removeprefix("-").isdecimal():
        verdict = labels[int(verdict) > 0] if int(verdict) else "tie"
    if verdict.startswith("tie"):
        raise Dropped("tie")
    for better, worse in (rivals, rivals[::-1]):
        if verdict in (better, better[-1], f"model_{better[-1]}"):
            return better, worse
    raise BadRow(f"'{cells.column(name)}' is not {', '.join([*labels, rivals[0]])} or {rivals[1]}")


def _lift_candidates(cells: Cells) -> None:
    """Put the best and the worst of a list of answers where other layouts have them."""
    if candidates := _candidates(cells):
        column, cells["messages"] = cells.column("messages"), cells["messages"][:-1]
        answers = [{"role": ASSISTANT, "content": each.get("content")} for each in candidates]
    elif ranked := _ranked(cells):
        column, answers = cells.column(ranked[0]), ranked[1]
    else:
        return
    cells["chosen"], cells["rejected"] = answers[0], answers[-1]
    cells.spelled |= dict.fromkeys(PAIRS[0], column)


def _candidates(cells: Cells) -> list[Any] | None:
    """Bedrock's, in the last message; the preferred one first."""
    turns = cells.get("messages")
    last = turns[-1] if isinstance(turns, list) and turns else None
    listed = last.get("candidates") if isinstance(last, dict) else None
    if not isinstance(listed, list) or not all(isinstance(each, dict) for each in listed):
        return None
    by_label = {str(each.get("preferenceLabel")).lower(): each for each in listed}
    labels = ("preferred", "non-preferred")
    return [by_label[label] for label in labels] if by_label.keys() == set(labels) else None


def _ranked(cells: Cells) -> tuple[str, list[Any]] | None:
    """The column, and its answers with the best first."""
    for name, text, key, is_reversed in _RANKINGS:
        if not isinstance(listed := cells.get(name), list) or len(listed) < 2:
            continue
        if all(
            isinstance(each, dict) and text in each and type(each.get(key)) in (int, float)
            for each in listed
        ):
            best, *_, worst = sorted(listed, key=itemgetter(key), reverse=is_reversed)
            return name, [best[text], (worst if best[key] != worst[key] else best)[text]]
    return None


def _turns(cells: Cells, meaning: str, name: str, *, has_prompt: bool) -> list[Message]:
    value = cells.take(meaning, name)
    if isinstance(value, str) and not has_prompt and SPEAKER.match(value):
        return read_transcript(value)
    return turns_or_text(value, ASSISTANT, name) or [Message(role=ASSISTANT, content="")]
