"""Why rows were dropped, in words."""

from collections.abc import Sequence

from tokenkiln.steps.rules import Rule

# Those of readers and flows. A step explains its own, with `steps.rules.explain`.
WORDS = {
    "bad_row": "The row can't be read, or lacks what the flow needs. rejected.jsonl lists each.",
    "blank": "The text is empty, or only white space.",
    "no_tokens": "The tokenizer gives no token for the text.",
    "too_long": "The record has more tokens than `max_tokens` allows.",
    "no_loss": "No token of the record would be trained on.",
    "identical": "The chosen and the rejected answer are the same.",
    "tie": "The row says that neither answer is the better.",
    "unlabelled": "Other rows of its file say whether their answers are good, and it doesn't.",
    "undesirable": "The row's label says that its answer is a bad one.",
    "unsupported": "The chat template can't express a part of the conversation.",
    "turn_not_rendered": "The chat template leaves out a whole turn.",
    "turns_out_of_order": "User and assistant don't take turns, as the chat template demands.",
    "spells_turn_marker": "A message spells the plain text that the template marks turns with.",
    "media": "The row has an image, a video or a sound, which can't be tokenised.",
    "empty_answer": "An answer to be trained on is empty or missing.",
    "untrained_answer": "An answer is to carry no loss, and Cortex would train on it.",
    "broken_tool_call": "A tool call's arguments are not JSON.",
    "partly_trained_turn": "Only some of a turn's text is flagged for training.",
    "spells_control_token": "The text spells a control token, which TRL would take for a real one.",
    "untrained_turn_after_prompt": "TRL would train on a user's or a tool's turn after the prompt.",
    "prompt_rendered_otherwise": "The template writes the prompt otherwise once it is answered, "
    "so TRL would train on it.",
    "also_in_sft": "The same conversation went to SFT, so it stays out of pretraining.",
    "held_out_elsewhere": "Another source holds out the same text, prompt or value of `split_by`.",
    "not_sampled": "The source has more tokens than its share of the mixture.",
    "flagged": "The model failed to translate a sentence, and `flagged` is drop.",
    "redirect": "The page only points to another.",
    "other_namespace": "The page is not an article.",
    "disambiguation": "The page only lists the articles that share a name.",
    "duplicate": "An earlier row has the same content.",
    "near_duplicate": "An earlier row has nearly the same content.",
    "contaminated": "The row shares a run of words with an evaluation set.",
}


def explanation(
    reason: str, rules: Sequence[Rule], step: str, max_tokens: int | None, by_language: bool
) -> str:
    """`step` is the title of the step that gave the reason, if one did."""
    if by_language:
        return f"{rules[0].words} The bound on `{rules[0].column}` depends on the row's language."
    if rules:
        return " ".join(dict.fromkeys(filter(None, map(_of_rule, rules))))
    if reason == "too_long" and max_tokens and not step:
        return f"The record has more than {max_tokens:,} tokens, which is `max_tokens`."
    if reason in WORDS:
        return WORDS[reason]
    return f"The step {step} turned the row down." if step else f"{_sentence(reason)}."


def _of_rule(rule: Rule) -> str:
    bounds = [
        f"{side} {bound:,.10g}"
        for side, bound in (("at least", rule.min), ("at most", rule.max))
        if bound is not None
    ]
    if rule.column and bounds:
        return f"{rule.words} `{rule.column}` must be {' and '.join(bounds)}.".strip()
    return rule.words or f"The value of `{rule.column}` is missing, or not one that the step keeps."


def _sentence(reason: str) -> str:
    return reason.replace("_", " ").capitalize()
