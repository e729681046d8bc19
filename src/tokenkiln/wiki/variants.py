"""Wikis that are read in several scripts: their markup -{ }-, and converting Chinese."""

import re
from collections.abc import Callable
from functools import cache

from tokenkiln.wiki.marks import FIXED

_MARKUP = re.compile(r"-\{([^{}]*+)\}-")
_FLAGS = re.compile(r"\s*([A-Z-](?:;[A-Z-])*|zh[a-z;-]*)\s*\|")
_OPTION = re.compile(
    r"(?:^|;|=>)\s{0,3}((?:zh|sr|kk|ku|uz|gan|crh|tg|iu|shi|sh)(?:-[a-zA-Z]+)?) ?[:：]"
)
_SIMPLIFIED = ("zh-hans", "zh-cn", "zh-sg", "zh-my")
_TRADITIONAL = ("zh-hant", "zh-tw", "zh-hk", "zh-mo")
_MOST_NESTING = 3
_MOST_RULES = 500
# OpenCC's configurations: for the characters alone, and with a region's words.
_CONVERSIONS = {
    "zh-hant": ("s2t", None),
    "zh-tw": ("s2tw", "s2twp"),
    "zh-hk": ("s2hk", None),
    "zh-mo": ("s2hk", None),
    "zh-cn": ("t2s", "tw2sp"),
}
_FIXED = re.compile(f"{FIXED}([^{FIXED}\\n]*+){FIXED}")
_CLAUSE = re.compile(r"[^。，；\n]+")
_HAN, _KANA_OR_HANGUL = re.compile("[\u4e00-\u9fff]"), re.compile("[\u3041-\u30fa\uac00-\ud7a3]")


class Variant:
    """One page's wording."""

    def __init__(self, variant: str) -> None:
        self._variant = variant
        self._preferred = (
            variant,
            *(_SIMPLIFIED if variant in _SIMPLIFIED else _TRADITIONAL),
            "zh",
        )
        self._rules: dict[str, str] = {}

    def resolve(self, text: str) -> str:
        """Take the variant's wording, else that of another in its script, else the first."""
        for _ in range(_MOST_NESTING):
            if "-{" in text:
                text = _MARKUP.sub(self._chosen, text)
        return text

    def convert(self, text: str) -> str:
        """All but what is FIXED, by the page's own rules and then by OpenCC."""
        words = sorted(self._rules, key=len, reverse=True)
        ruled = re.compile(f"({'|'.join(map(re.escape, words)) or '(?!)'})")
        parts = _FIXED.split(text)
        for place in range(0, len(parts), 2):
            pieces = ruled.split(parts[place])
            pieces[::2] = [_CLAUSE.sub(self._converted, piece) for piece in pieces[::2]]
            pieces[1::2] = [self._rules[word] for word in pieces[1::2]]
            parts[place] = "".join(pieces)
        return "".join(parts).replace(FIXED, "")

    def _converted(self, clause: re.Match[str]) -> str:
        """Words are replaced only in a clause of the other script: 文件 differs by region."""
        script, regional = _CONVERSIONS.get(self._variant, ("t2s", None))
        converted = _converter(script)(clause[0])
        return _converter(regional)(clause[0]) if regional and converted != clause[0] else converted

    def _chosen(self, markup: re.Match[str]) -> str:
        content, flags = markup[1].replace(FIXED, ""), set()
        if found := _FLAGS.match(content):
            content, flags = content[found.end() :], set(found[1].split(";"))
        before, *pairs = _OPTION.split(content.strip().rstrip(";"))
        is_ours = True
        if pairs and "R" not in flags:
            options = dict(zip(map(str.lower, pairs[::2]), pairs[1::2], strict=True))
            preferred = next((options[code] for code in self._preferred if code in options), None)
            wording, is_ours = preferred or before or pairs[1], preferred is not None
            content = (wording.partition(";")[0] if before else wording).strip()
            if preferred and not before and flags & {"H", "A"} and len(self._rules) < _MOST_RULES:
                self._rules |= {word.strip(): content for word in pairs[1::2] if word.strip()}
        if flags & {"H", "T", "-"}:  # rules for the page, which show nothing
            return ""
        is_fixed = is_ours and "\n" not in content and _HAN.search(content)
        return f"{FIXED}{content}{FIXED}" if is_fixed else content


def is_chinese(language: str | None, wikitext: str) -> bool:
    """A page with no header is judged by its characters."""
    if language:
        return language == "zh"
    han = 0 if wikitext.isascii() else len(_HAN.findall(wikitext))
    return han * 10 > len(wikitext) and len(_KANA_OR_HANGUL.findall(wikitext)) * 20 < han


def in_both_scripts(text: str) -> list[str]:
    return list(dict.fromkeys([text, *(_converter(way)(text) for way in ("t2s", "s2t", "s2tw"))]))


@cache
def _converter(configuration: str) -> Callable[[str], str]:
    import opencc

    convert: Callable[[str], str] = opencc.OpenCC(f"{configuration}.json").convert
    return convert
