"""Taking out of evaluation questions what a template put around them.

Boilerplate is a sentence that many different questions of a file have, or one of Alpaca's, which
a file may have only once and the training data in every row.
"""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import groupby

_SENTENCE = re.compile(r".+?(?:[.!?:؟](?=\s)|[。！？：\n]|\Z)", re.DOTALL)
_NOT_LETTERS = re.compile(r"[\W_]+")
_KNOWN = re.compile(
    r"belowisaninstructionthatdescribesatask(pairedwithaninputthatprovidesfurthercontext)?"
    r"|writearesponsethatappropriatelycompletestherequest|instruction|input|response"
    r"|achatbetweenacurious(user|human)andanartificialintelligenceassistant"
    r"|theassistantgiveshelpfuldetailedandpoliteanswerstothe(user|human)squestions"
)
_MANY_ROWS, _LARGE_SHARE = 20, 0.25


class Boilerplate:
    def __init__(self, rows: Iterable[list[str]]) -> None:
        """From each row's questions. Rows that ask the same count once."""
        counts: Counter[int] = Counter()
        seen = set()
        for questions in rows:
            present = frozenset(
                hash(_letters(s)) for text in questions for s in _SENTENCE.findall(text)
            )
            if hash(present) not in seen:
                seen.add(hash(present))
                counts.update(present)
        least = max(2, min(_MANY_ROWS, _LARGE_SHARE * len(seen)))
        self._shared = {key for key, count in counts.items() if count >= least}

    def without(self, text: str) -> list[str]:
        """The stretches of the text that are left."""
        stretches = groupby(_SENTENCE.findall(text), self._is_boilerplate)
        return ["".join(words) for is_boilerplate, words in stretches if not is_boilerplate]

    def _is_boilerplate(self, sentence: str) -> bool:
        letters = _letters(sentence)
        return bool(letters) and (hash(letters) in self._shared or bool(_KNOWN.fullmatch(letters)))


def _letters(sentence: str) -> str:
    return _NOT_LETTERS.sub("", sentence.casefold())
