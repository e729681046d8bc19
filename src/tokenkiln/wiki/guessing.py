"""Templates that are in no table. Every wiki has its own names, but their shapes are alike.

One that carries words stands where a word would. Notes and tags cling to the word before them,
or follow a full stop.
"""

import re

from tokenkiln.wiki.renderers import NUMBER, Arguments, numeric_date, positional

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # kana and Han
_WORD_BEFORE = re.compile(r"(?:[^\n|=*#:;] |[^\n][:;] |[(（「『«“„])'*$")
_UNSPACED_BEFORE = re.compile(f"[{_UNSPACED}、，]'*$")
_UNSPACED_AFTER = re.compile(f"'*[{_UNSPACED}]")
_BETWEEN_SENTENCES = re.compile(r"(?:\w{3}|[\])])[.!?।] $")
_LONGEST = 200
_CODE = re.compile(r"[a-z]{2}(-[A-Za-z]+)?")
_ORDINAL = re.compile(r"([0-9]+|[IVXL]+)(e|er|re)\b")
_NOT_WORDS = re.compile(
    r"[\n。]|//|[.!?]$|\.[a-z]{3,4}$"  # a note's sentence, an address or a file
    r"|\b(19|20)[0-9]{2}(?![0-9])|^[A-Z-]*[0-9]|^[a-z]{1,3}$"  # a tag's date, an id or a switch
)


def stands_for_words(text: str, start: int, end: int) -> bool:
    if end - start >= _LONGEST:
        return False
    before = text[max(0, start - 8) : start]
    if _WORD_BEFORE.search(before):
        # After a full stop, it is a tag unless a sentence goes on from it.
        after = text[end : end + 2]
        return not _BETWEEN_SENTENCES.search(before) or (after[:1] == " " and after[1:].islower())
    return bool(_UNSPACED_BEFORE.search(before) and _UNSPACED_AFTER.match(text, end))


def guess(arguments: Arguments) -> str:
    values = positional(arguments)
    if _ORDINAL.match(arguments["0"]):  # as in {{2e|étage}} and {{XIXe siècle}}
        return " ".join([arguments["0"], *values[:1]])
    if date := numeric_date(values):
        return date
    match values:
        case [number, unit, *rest] if NUMBER.fullmatch(number) and unit[0].isalpha():
            return f"{number} {unit}" if len(unit) < 20 and len(rest) < 3 else ""
        case [code, words] if _CODE.fullmatch(code):
            return words
        case [words, *rest] if len(rest) < 3 and re.search(r"[^\W\d]", words):
            # A look-up shows a figure from the wiki's data, not the key that it is given.
            is_look_up = "/" in arguments["0"] or any(map(str.isdecimal, rest))
            if not (is_look_up or _NOT_WORDS.search(words)):
                return words.rpartition("&#124;")[2]  # a link's target may come before {{!}}
    return ""
