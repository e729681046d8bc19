"""Leaving out the sentences that hold what can't be rendered, as the wiki cleaner does."""

import re
from collections import Counter

from tokenkiln.wiki.marks import CLOSE, MISSING, OPEN
from tokenkiln.wiki.tags import restore
from tokenkiln.wiki.whole_sentences import Blame, Losses, whole_sentences

Counts = Counter[str]
"""What extraction left out, for the summary."""
SENTENCES = "sentences_left_out"
_VERBATIM = re.compile(rf"\$\$?[^$\n{MISSING}]++\$\$?|\(\)|\[\]")  # no prose, so not to be mended


def without_missing(text: str, language: str | None, counts: Counts) -> str:
    if MISSING not in text:
        return text
    losses = Losses()
    text = _VERBATIM.sub(lambda found: OPEN + found[0].encode().hex() + CLOSE, text)
    lines = [
        whole_sentences(line, language, Blame(), losses) if MISSING in line else line
        for line in text.split("\n")
    ]
    pairs = zip(text.split("\n"), lines, strict=True)
    kept = [new for old, new in pairs if new or not old]
    # A formula that stands alone is no sentence to the wiki cleaner, but it is a loss.
    alone = len(re.findall(rf"(?m)^[^\w\n{MISSING}]*+{MISSING}[^\w\n]*+$", text))
    counts += Counter(
        {
            SENTENCES: losses.sentences_left_out + alone,
            "brackets_left_out": losses.brackets_left_out,
        }
    )
    return restore("\n".join(kept))
