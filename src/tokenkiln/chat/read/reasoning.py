"""Reasoning that is written inside an answer, in <think> and <answer> tags."""

import re

TAGS = ("<think>", "</think>", "<answer>", "</answer>")
ANY_TAG = re.compile("</?(?:think|answer)>")
_QUOTED_END = re.compile(r"""([`"'])</think>\1""")


def split_reasoning(content: str) -> tuple[str, str] | None:
    """The reasoning and the answer, or None where the tags are malformed.

    Well formed is a think block, an answer block, or both in that order, with no text before
    the one or around the other. The answer's tags are optional. So is the opening <think>,
    which some templates put in the prompt, unless the closing one is quoted.
    """
    tags, texts = tuple(ANY_TAG.findall(content)), [t.strip() for t in ANY_TAG.split(content)]
    if tags[:1] == TAGS[1:2] and not _QUOTED_END.search(content):
        tags, texts = (TAGS[0], *tags), ["", *texts]
    if texts[0]:
        return None
    if tags == TAGS[:2]:
        return texts[1], texts[2]
    if tags == TAGS[2:] and not texts[2]:
        return "", texts[1]
    if tags == TAGS and not (texts[2] or texts[4]):
        return texts[1], texts[3]
    return None
