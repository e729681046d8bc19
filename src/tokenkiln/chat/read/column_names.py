"""Which column holds each part of an exchange: the usual names, and a source's `fields`."""

import re
from collections.abc import Iterable
from functools import lru_cache

from pydantic import Field

from tokenkiln.base.settings import Settings

NO_COLUMN = "none"
TURNS = ("messages", "conversations", "conversation", "contents")
QUESTIONS = ("prompt", "query", "question", "problem")
INPUTS = ("input", "inputs", "input_text")
CONTEXTS = ("context", "contexts", "passage", "passages", "paragraph", "article", "documents")
CHOICES = ("choices", "options")
CHOICE_COLUMN = re.compile(r"((?:option|choice|opt|op)[ _]?|)([a-j]|(?<=.)\d)")
"""One choice in a column of its own: a stem that all share, and its label."""
SYSTEMS = ("system", "system_prompt", "system_message", "systeminstruction", "system_instruction")
REASONINGS = ("reasoning_content", "reasoning", "thinking", "think")
WHOLE_RESPONSES = ("response", "output", "completion", "assistant", "output_text")
RESPONSES = (*WHOLE_RESPONSES, "solution", "answer", "answerkey", "target", "targets", "answers")
"""Where a row has both, the `solution` is worked out and the `answer` is only its result."""
RESULTS = ("ground_truth", "reference_answer", "expected_answer", "correct_answer", "final_answer")
REFERENCES = ("answer", *RESULTS[:2], "answerkey", *RESULTS[2:], "solution", "answers")
PAIRS = (
    ("chosen", "rejected"),
    ("chosen_response", "rejected_response"),
    ("response_chosen", "response_rejected"),
    ("preferred_output", "non_preferred_output"),
    ("response", "rejected_response"),
    ("messages", "rejected_messages"),
)
RIVALS = (
    ("response_0", "response_1"),
    ("response_1", "response_2"),
    ("response1", "response2"),
    ("response_a", "response_b"),
    ("conversation_a", "conversation_b"),
)
"""Two answers, of which another column names the better."""
VERDICTS = ("label", "kto_tag", "desirable", "is_desirable")
TOOLS = ("tools", "functions", "toolconfig")
VARIABLES = "chat_template_kwargs"

USUAL_COLUMNS = {
    "prompt": ("prompt", *TURNS, "instruction", *QUESTIONS),
    "response": RESPONSES,
    "context": CONTEXTS,
    "system": SYSTEMS,
    "reasoning": REASONINGS,
    "chosen": ("chosen",),
    "rejected": ("rejected",),
    "label": VERDICTS,
    "answer": ("answer", "reward_model"),
}
"""A column that `fields` names is read as the first of its meaning's, and the rest are not."""


def is_conversation(names: Iterable[str]) -> bool:
    """Whether these columns make up a layout. A prompt alone may as well be a document."""
    return _is_conversation(tuple(names))


@lru_cache(maxsize=256)
def _is_conversation(names: tuple[str, ...]) -> bool:
    known = {name.strip().lower() for name in names}
    pairs = (*PAIRS, ("user", "assistant"), RIVALS[-1])
    answers = (*RESPONSES, "completions", *(name for pair in (*PAIRS, *RIVALS) for name in pair))
    return bool(
        known & {*TURNS, "instruction"} - {"contents"}  # which documents have too
        or ("contents" in known and known & {*SYSTEMS, "completions"})
        or any(known.issuperset(pair) for pair in pairs)
        or (known & {*QUESTIONS, *INPUTS} and known.intersection(answers))
    )


class Meanings(Settings):
    """The column for each meaning; a.b for a nested one, or `none`. The others are detected."""

    prompt: str | None = Field(None, title="Prompt")
    response: str | None = Field(None, title="Response")
    context: str | None = Field(None, title="Context")
    system: str | None = Field(None, title="System")
    reasoning: str | None = Field(None, title="Reasoning")
    chosen: str | None = Field(None, title="Chosen")
    rejected: str | None = Field(None, title="Rejected")
    label: str | None = Field(None, title="Label")
    answer: str | None = Field(None, title="Answer")

    def named(self) -> dict[str, str]:
        """The columns that are given, by meaning."""
        return {name: column for name, column in self if column is not None and column != NO_COLUMN}
