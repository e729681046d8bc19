"""Words and punctuation marks, split as the rules' published thresholds assume.

Those were set with spaCy's English tokenizer: a mark is a token, and so is the 's of "it's". Each
token becomes one integer, which holds its hash, its length and what kind it is.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import chain

import numpy as np
from xxhash import xxh3_64_intdigest

from tokenkiln.base.scripts import ALPHABETS, SYLLABARIES, in_brackets
from tokenkiln.records.ragged import Array

HAS_LETTER, IS_WORD, IS_PUNCTUATION, ENDS_SENTENCE = 1, 2, 4, 8
SENTENCE_ENDS = tuple(".!?։؟۔܀܁܂߹।॥၊။።፧፨᙮᠃᠉‼‽⁇⁈⁉꓿꘎꘏꛳꛷꯫﹒﹖﹗！．？｡。។៕")
_MARKS = "!\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~«»´–—’“”„…∶━►、〈〉《》「」【】％（），：；～"
_NO_WORD = "".join([_MARKS, *SENTENCE_ENDS, *map(chr, [*range(32), *range(127, 160)])])
_LENGTH_SHIFT, _LONGEST = 4, 2**16 - 1
_HASH_BITS = 2**63 - 2**20
_MOST_REMEMBERED = 200_000
_LONGEST_SPLIT = 2000  # a longer run without a space is one token

_EDGE = "][(){}<>,:;!?¿¡_#*&\"'`´‘’‚“”„«»…—–。？！，、；：～·।॥،۔؛؟（）「」『』【】《》〈〉"
_ICON = "©®°™\u2190-\u21ff\u2500-\u27bf\u2b00-\u2bff\U0001f000-\U0001faff"
_MONEY = "$£€¥₹₽"
_LETTER = r"[^\W\d_]"
_OPENING = re.compile(rf"[{_EDGE}{_ICON}{_MONEY}§%=]|\.\.+|\+(?!\d)|(?:US|C|A)\$")
_CLOSING = re.compile(
    rf"(?:[{_EDGE}{_ICON}]|\.\.+|['’][sS]|(?<=[^A-Z./])\.|(?<=[A-Z][A-Z])\."
    rf"|(?<=\d)(?:[+%{_MONEY}]|[kcm]?m|[km]?g|[KMGT]B|[kmg]b|[KMGT]|mph|km/h|ft|in|lb|oz))$"
)
_WITHIN = re.compile(
    rf"(\.\.+|[…{_ICON}]|(?<=\d)[-+*^](?=[\d-])|(?<=[a-z\"”’)])\.(?=[A-Z\"“])"
    rf"|(?<={_LETTER}),(?={_LETTER})|(?<=[^\W_])(?:-{{1,3}}|[–—~:<>=/])(?={_LETTER}))"
)
_CONTRACTION = re.compile(
    r"(?i)([a-z]+)(n['’]t)|(can)(not)|(gon|got)(na|ta)"
    r"|(i|you|he|she|it|we|they|who|what|that|there|[cw]ould|should)(['’](?:m|re|ve|ll|d))"
)
_TWO_WORDS = ("cannot", "gonna", "gotta")
_WHOLE = re.compile(
    r"(?:Mrs?|Ms|Dr|Prof|St|Jr|Inc|Ltd|Co|Corp|Bros|Gen|Gov|Sen|Rep|Rev|Mt|vs|e\.g|i\.e|[ap]\.m|Ph\.D"
    r"|Jan|Feb|Mar|Apr|Ju[nl]|Aug|Sept?|Oct|Nov|Dec|Calif|[a-z])\.|and/or|[:;]-?[()DP]|\):|['’]s"
)
_ADDRESS = re.compile(r"(?:\w+://)?(?:[\w.+-]+@)?(?:[^\W_][\w-]*\.)+[a-z]{2,}(?::\d+)?(?:[/?#].*)?")
# Korean has spaces, but its words hold several of those that the rules count.
_SYLLABIC, _ALPHABETIC = in_brackets(*SYLLABARIES, (0xAC00, 0xD7A3)), in_brackets(*ALPHABETS)
_MARKS = "。？！，、；：（）「」“”《》・၊။៕។།"
_UNSPACED = re.compile(
    rf"([{_MARKS}]|(?:(?![{_MARKS}])[{_SYLLABIC}])+|(?:(?![{_MARKS}])[{_ALPHABETIC}])+)|[\u200b་፡]"
)
_IS_SYLLABIC = re.compile(f"(?![{_MARKS}])[{_SYLLABIC}]")


class WordSplitter(dict[str, bytes]):
    """Remembers the tokens of each run between spaces, since most runs recur."""

    def __init__(self, cuts_unspaced: bool) -> None:
        self._cuts_unspaced = cuts_unspaced

    def packed(self, text: str) -> bytes:
        """The codes of its tokens, eight bytes each."""
        return b"".join(map(self.__getitem__, text.split()))

    def __missing__(self, run: str) -> bytes:
        if self._cuts_unspaced and not run.isascii():
            codes = b"".join(map(packed_code, chain.from_iterable(map(split, _cut(run)))))
        elif run.isalpha() and run.lower() not in _TWO_WORDS:
            codes = _packed(run, HAS_LETTER | IS_WORD)
        elif (stem := run[:-1]).isalpha() and _is_closed_plainly(run):
            codes = self[stem] + self[run[-1]]
        else:
            codes = b"".join(map(packed_code, split(run)))
        if len(run) < 40:
            if len(self) > _MOST_REMEMBERED:
                self.clear()
            self[run] = codes
        return codes


@cache
def tokenizer(*, cuts_unspaced: bool) -> WordSplitter:
    return WordSplitter(cuts_unspaced)


@lru_cache(maxsize=4096)
def packed_code(token: str) -> bytes:
    if token.isalpha():
        kind = HAS_LETTER | IS_WORD
    else:
        kind = HAS_LETTER * any(map(str.isalpha, token)) | IS_WORD * bool(token.strip(_NO_WORD))
        kind |= IS_PUNCTUATION * all(unicodedata.category(each)[0] == "P" for each in token)
        kind |= ENDS_SENTENCE * (token in SENTENCE_ENDS)
    return _packed(token, kind)


def _is_closed_plainly(run: str) -> bool:
    """Whether a word's last character is surely a mark of its own, and no abbreviation's stop."""
    return run[-1] in ",:;!?)" or (run[-1] == "." and len(run) > 6 and run[-2].islower())


def _packed(token: str, kind: int) -> bytes:
    hashed = xxh3_64_intdigest(token.encode(errors="replace")) & _HASH_BITS
    return (hashed | min(len(token), _LONGEST) << _LENGTH_SHIFT | kind).to_bytes(8, "little")


def unpacked(codes: bytes) -> Array:
    return np.frombuffer(codes, "<i8")


def lengths_of(codes: Array) -> Array:
    return np.asarray(codes >> _LENGTH_SHIFT & _LONGEST)


def split(run: str) -> list[str]:
    """The tokens of a run of characters that holds no space."""
    if (run.isalpha() and run.lower() not in _TWO_WORDS) or len(run) > _LONGEST_SPLIT:
        return [run]
    before, after = [], []
    while run and not _WHOLE.fullmatch(run):
        if found := _OPENING.match(run):
            before.append(found[0])
            run = run[found.end() :]
        elif found := _CLOSING.search(run, max(0, len(run) - 8)):
            after.append(found[0])
            run = run[: found.start()]
        else:
            break
    inner: list[str] | tuple[str, ...] = [run]
    if found := _CONTRACTION.fullmatch(run):
        inner = found.groups()
    elif not (
        run.isalpha() or _WHOLE.fullmatch(run) or (len(run) < 300 and _ADDRESS.fullmatch(run))
    ):
        inner = _WITHIN.split(run)
    return [*before, *filter(None, inner), *reversed(after)]


def _cut(run: str) -> Iterator[str]:
    """A script without spaces is cut into pieces of its words' usual length, with no dictionary."""
    for number, piece in enumerate(_UNSPACED.split(run)):
        if not piece:
            continue
        if number % 2 == 0:
            yield piece
        elif _IS_SYLLABIC.match(piece):
            for at in range(0, len(piece), 3):
                yield from filter(None, (piece[at : at + 2], piece[at + 2 : at + 3]))
        else:
            yield from (piece[at : at + 4] for at in range(0, len(piece), 4))
