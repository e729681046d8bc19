"""E-mail addresses. Code also writes @: for matrix products, labels, versions and units."""

import re
from functools import cache
from typing import Any

from tokenkiln.steps.redact.kind import Kind, after, before

_LETTER = r"\p{Latin}\p{Cyrillic}\p{Greek}\p{Armenian}\p{Georgian}\u0300-\u036f0-9"
_ANY_LETTER = r"\p{L}\p{M}0-9"
_OTHER_LETTER = rf"[^\W{_LETTER}_]"
_SPELT_AT, _SPELT_DOT = (rf" ?[\[({{](?i:{word})[\])}}] ?" for word in ("at", "dot"))
_AT, _DOT = re.compile(f"@|%40|{_SPELT_AT}"), re.compile(rf"\.|{_SPELT_DOT}")
_PRIVATE = {"example", "test", "invalid", "local", "localdomain", "internal", "lan", "corp"}
_NEVER_IN_CODE = {"com", "org", "edu", "gov", "mil"}
_KEYWORD = re.compile(r"git|this|super|return|break|continue")
_OBJECT = re.compile(r"self|this|cls|np|jnp|tf|torch|\d+x|v?\d{1,2}")
_NO_MAILBOX = re.compile(r"://[^/\s?#=,;<>\"']*$|(?<!\w)[%$]$")
"""Before a URL's user or password, or a variable."""
_ID_HEADER = re.compile(r"(?i)(message|msg|content)[-_ ]?id\W*$|(in-reply-to|references):\W*<$")
_ID_NAME = re.compile(r"(?i)\d[\da-f]{4,}\.[\da-z]*\d{3}.*|(?=.*\d)[\da-f-]{24,}")
_HOLDS_ADDRESS = re.compile(r"-\d+-[a-z]")  # as git's ids do
_GLUED = re.compile(r"[a-z]{2,}(?=[A-Z][a-z]|\d|-)")


@cache
def _suffixes() -> Any:
    from publicsuffixlist import PublicSuffixList

    return PublicSuffixList(accept_unknown=False, only_icann=True)


def _is_suffix(label: str) -> bool:
    return label.lower() in _PRIVATE or _suffixes().publicsuffix(f"a.b.{label}") is not None


def _length(match: Any) -> int:
    """Up to the last real suffix, since the next sentence may follow without a space."""
    name, domain = _AT.split(match[0], 1)
    labels, left, rest = _DOT.split(domain), before(match), after(match)
    is_message_id = _ID_HEADER.search(left[-24:]) or _ID_NAME.fullmatch(name)
    if _NO_MAILBOX.search(left) or (is_message_id and not _HOLDS_ADDRESS.search(name)):
        return 0
    if not _is_suffix(labels[-1]):
        if not (known := _until_suffix(labels)):
            return 0
        kept = len(domain) - len(".".join(labels)) + len(".".join(known))
        labels, rest = known, domain[kept:]
        domain = domain[:kept]
    if labels[-1].lower() in _NEVER_IN_CODE:
        is_address = name != "git"
    else:
        is_handle = left.endswith("@") and len(labels[-1]) > 2  # as on Mastodon
        is_address = not (is_handle or _is_code(name, labels, rest))
    return len(match[0]) - len(_AT.split(match[0], 1)[1]) + len(domain) if is_address else 0


def _until_suffix(labels: list[str]) -> list[str]:
    for count in range(len(labels), 1, -1):
        *start, last = labels[:count]
        begins_sentence = count < len(labels) and labels[count].istitle() and labels[count][1:]
        if last.lower() in _NEVER_IN_CODE or (begins_sentence and _is_suffix(last)):
            return labels[:count]
        if (glued := _GLUED.match(last)) and glued[0] in _NEVER_IN_CODE | {"net"}:
            return [*start, glued[0]]
        if not last.isascii():  # an unspaced script goes on
            ends = (last[:size] for size in range(min(len(last), 8), 1, -1))
            if suffix := next(filter(_is_suffix, ends), None):
                return [*start, suffix]
    return []


def _is_code(name: str, labels: list[str], rest: str) -> bool:
    """Many suffixes are also attributes: `name`, `data`, `to`, `net`."""
    is_word = len(labels[-1]) > 2 and labels[-1].lower() not in ("net", *_PRIVATE)
    is_short = len(name) <= 2 or len(labels[0]) <= 2
    return bool(
        _KEYWORD.fullmatch(name)
        or (_OBJECT.fullmatch(labels[0]) and (is_word or is_short or not labels[0].isdigit()))
        or rest.startswith(("_", "()"))
        or (rest.startswith(("(", "[")) and (is_word or is_short or labels[-1] == "to"))
        or (is_word and name.isascii() and len(name) <= 2 and len(labels[0]) <= 2)
        or labels[-1] == "target"  # systemd's units
        or labels[-1] == "mT"  # a transposed matrix, and not Malta
    )


EMAIL = Kind(
    rf"(?<![{_LETTER}_])(?<!\\(?=[nrt]))[{_LETTER}_][{_LETTER}_.%+'-]{{0,63}}"
    rf"(?:@|%40|{_SPELT_AT})(?:(?:[{_LETTER}-]{{1,63}}(?:\.|{_SPELT_DOT})){{1,8}}[{_LETTER}-]{{2,63}}"
    rf"(?<!-)|(?:[{_ANY_LETTER}-]{{1,63}}\.){{1,3}}(?:[a-z]{{2,24}}|{_OTHER_LETTER}[\p{{L}}\p{{M}}]{{1,23}}))"
    rf"|(?<![{_ANY_LETTER}]){_OTHER_LETTER}[{_ANY_LETTER}.]{{0,15}}"
    rf"@(?:[{_ANY_LETTER}-]{{1,63}}\.){{1,3}}{_OTHER_LETTER}[\p{{L}}\p{{M}}]{{1,23}}",
    r"([@＠]|%40)[^\s@]+([.．]| ?[\[({][dD])|[\[({](at|AT|At)[\])}]",
    _length,
    looks_within=False,
)
