"""The markup -{ }- of wikis that are read in several scripts."""

import re

_MARKUP = re.compile(r"-\{([^{}]*+)\}-")
_FLAGS = re.compile(r"\s*([A-Z-](?:;[A-Z-])*|zh[a-z;-]*)\s*\|")
_OPTION = re.compile(
    r"(?:^|;|=>)\s{0,3}((?:zh|sr|kk|ku|uz|gan|crh|tg|iu|shi|sh)(?:-[a-zA-Z]+)?) ?[:：]"
)
_SIMPLIFIED = ("zh-hans", "zh-cn", "zh-sg", "zh-my")
_TRADITIONAL = ("zh-hant", "zh-tw", "zh-hk", "zh-mo")
_MOST_NESTING = 3


def resolve_variants(text: str, variant: str) -> str:
    """Take the variant's wording, else that of another in its script, else the first."""
    preferred = (variant, *(_SIMPLIFIED if variant in _SIMPLIFIED else _TRADITIONAL), "zh")
    for _ in range(_MOST_NESTING):
        if "-{" in text:
            text = _MARKUP.sub(lambda markup: _chosen(markup[1], preferred), text)
    return text


def _chosen(content: str, preferred: tuple[str, ...]) -> str:
    if flags := _FLAGS.match(content):
        content = content[flags.end() :]
        if set(flags[1].split(";")) & {"H", "T", "-"}:  # rules for the page, which show nothing
            return ""
        if flags[1] == "R":
            return content
    before, *pairs = _OPTION.split(content.strip().rstrip(";"))
    if not pairs:
        return content
    options = dict(zip(map(str.lower, pairs[::2]), pairs[1::2], strict=True))
    wording = next((options[code] for code in preferred if code in options), before or pairs[1])
    return wording.partition(";")[0].strip() if before else wording.strip()
