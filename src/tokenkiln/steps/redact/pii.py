"""Finding personal data and secrets by their shape, and by a checksum where they have one.

Edges are tested against Latin letters and digits alone, since Chinese sets no space around these.
"""

import ipaddress
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

_LETTER = r"\p{Latin}\p{Cyrillic}\p{Greek}\p{M}"
_WORD = r"[\p{Latin}0-9_]"
_OCTET = r"(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
_GAP = "[ \u00a0\u202f\u2010-\u2013-]"
_GAP_OR_DOT = f"(?:{_GAP}|[.])"
_FIRST = rf"(?<!{_WORD}|[0-9][.,]|{_WORD}-|[#$€£+])"
_LAST = rf"(?!{_WORD}|[.,:][0-9]|-[0-9])"
_CALLED = (
    r"(?i:\b(?:tel|(?:tele|cell)?phone|mobile|fax|call(?: me| us)?|whatsapp|puh(?:elin)?|telefon"
    r"|tél|teléfono|тел)|电话|手机|電話)(?i:[ _](?:number|no|is|at|on)|号码?)*[\"'.:：= ]{1,5}"
)
_VERSION = re.compile(
    r"(?ia)(\b(v|ver|versio\w*|release|build|rev|revision|firmware|kernel|patch|section|chapter"
    r"|oid|linux|as of|(?:updated?|upgraded?) to)\b[\"'.:= \xa0]*"
    r"|版本[:： ]*|[=<>~]= ?|§ ?|[a-z]-)$"
)
_DATE = re.compile(r"\d\d?([ ./-])\d\d?\1(19|20)\d\d(?!\d)|(19|20)\d\d([./-])\d\d?\4\d\d?(?!\d)")


@dataclass(frozen=True)
class PersonalKind:
    pattern: str
    sieve: str
    """For RE2. It is found wherever the pattern is."""
    is_real: Callable[[Any], bool] = lambda match: True


def _digits(match: Any) -> str:
    return re.sub(r"\D", "", match[0])


def _is_address(match: Any) -> bool:
    """Four small numbers may as well be a version, or the number of a section."""
    if ":" in (found := match[0]):
        try:
            ipaddress.IPv6Address(found)
        except ValueError:
            return False
        return bool(re.match(r"(?i)[23f][0-9a-f]{3}:.*\d|::ffff:", found))
    before = match.string[max(0, match.start() - 24) : match.start()]
    after = match.string[match.end() : match.end() + 3]
    if found.startswith(("0.", "127.", "255.")) or _VERSION.search(before):
        return False
    first, *others = map(int, found.split("."))
    is_small = first < 100 and max(others) < 40 and not found.startswith("10.0.")
    is_heading = re.search(r"(^|\n)[#* ]*$", before) and re.match(r"\.\s+\S|\s[^\sa-z-]", after)
    return not (is_small and (is_heading or re.match(r"[-+~][a-z\d](?![\d.])|[-+~][a-z]", after)))


def _is_phone(match: Any) -> bool:
    least = 7 if match["called"] else 8 if match[0][0] == "+" else 9
    is_decimal = re.fullmatch(r"\+?\d+\.\d+", match[0])
    return least <= len(_digits(match)) <= 15 and not is_decimal and not _DATE.match(match[0])


def _passes_luhn(match: Any) -> bool:
    digits = list(map(int, reversed(_digits(match))))
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0


def _is_iban(match: Any) -> bool:
    code = match[0].replace(" ", "")
    return int("".join(str(int(sign, 36)) for sign in code[4:] + code[:4])) % 97 == 1


_TOKENS = (
    r"sk-(?=[\w-]{0,200}?[A-Za-z0-9]{20})[\w-]+|[sr]k_live_\w{16,}|gh[pousr]_\w{30,}"
    r"|github_pat_\w{30,}|glpat-[\w-]{20,}|hf_[A-Za-z0-9]{30,}|xox[abprs]-[\w-]{20,}"
    r"|A[KS]IA[0-9A-Z]{16}|AIza[\w-]{35}|eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}"
)

KINDS = {
    "secret": PersonalKind(
        rf"(?a)(?<![\w-])(?:{_TOKENS})"
        r"|-----BEGIN [A-Z ]*PRIVATE KEY-----(?:[\w\s+/=:,\\]|-(?!-))++-----END [A-Z ]+-----",
        r"sk-[\w-]{20}|k_live_|gh[pousr]_|github_pat_|glpat-|hf_|xox.-|A[KS]IA|AIza|eyJ|E KEY--",
    ),
    "email": PersonalKind(
        rf"(?<![{_LETTER}0-9_])[{_LETTER}0-9_][{_LETTER}0-9_.%+'-]{{0,63}}(?:@|%40)"
        rf"(?:[{_LETTER}0-9-]{{1,63}}\.){{1,8}}(?:xn--[a-z0-9]+|[A-Za-z]{{2,24}}|рф)(?![A-Za-z])",
        r"(@|%40)[^\s@]+\.",
        # Neither icon@2x.png nor git@host:repository is anyone's address.
        lambda match: not re.search(r"(?i)\.(png|jpe?g|gif|svg|webp|service)$|^git@", match[0]),
    ),
    "iban": PersonalKind(
        rf"(?<!{_WORD})[A-Z]{{2}}[0-9]{{2}}(?: ?[A-Z0-9]{{4}}){{1,2}}"
        rf"(?: ?[A-Z0-9]{{3}}[0-9]){{1,6}}(?: ?[0-9]{{1,3}})?(?!{_WORD})",
        r"[A-Z]{2}\d\d ?[A-Z\d]{4} ?[A-Z\d]{4}",
        lambda match: len(match[0]) >= 15 and _is_iban(match),
    ),
    "credit_card": PersonalKind(
        rf"{_FIRST}(?:(?:4[0-9]{{3}}|5[1-5][0-9]{{2}}|2[2-7][0-9]{{2}}|6(?:011|[25][0-9]{{2}}))"
        rf"({_GAP}?)[0-9]{{4}}\1[0-9]{{4}}\1[0-9]{{4}}|3[47][0-9]{{2}}({_GAP}?)[0-9]{{6}}\2[0-9]{{5}})"
        + _LAST,
        r"\d{4}\D?\d{4,6}\D?\d{4}",
        _passes_luhn,
    ),
    "ssn": PersonalKind(
        rf"{_FIRST}(?!000|666|9)[0-9]{{3}}-(?!00)[0-9]{{2}}-(?!0000)[0-9]{{4}}{_LAST}",
        r"\d{3}-\d\d-\d{4}",
    ),
    "ip": PersonalKind(
        rf"(?<!{_WORD}|{_WORD}[.]|[0-9a-fA-F:]:(?=[0-9a-fA-F]*:))"
        rf"(?:(?:[0-9a-fA-F]{{0,4}}:){{2,7}}(?:(?:{_OCTET}\.){{3}}{_OCTET}|[0-9a-fA-F]{{1,4}}|(?<=::))"
        rf"|(?:{_OCTET}\.){{3}}{_OCTET})(?!{_WORD}|\.[0-9])",
        r"\d\.\d+\.\d+\.\d|[23fF][0-9a-fA-F]{3}:[0-9a-fA-F]*:|::[fF]{4}:",
        _is_address,
    ),
    "phone": PersonalKind(
        rf"(?=[0-9+(])(?:{_FIRST}(?:"
        rf"\+[1-9][0-9]{{0,2}}(?:{_GAP_OR_DOT}?\([0-9]{{1,4}}\))?(?:{_GAP_OR_DOT}?[0-9]){{5,12}}"
        rf"|(?:1{_GAP_OR_DOT})?(?:\([0-9]{{3}}\){_GAP}?[0-9]{{3}}{_GAP_OR_DOT}"
        rf"|[0-9]{{3}}([-.])[0-9]{{3}}\1|(?<![0-9] )[2-9][0-9]{{2}} [0-9]{{3}}{_GAP})[0-9]{{4}}"
        rf"|(?<![0-9] )(?:\(0[1-9][0-9]{{0,3}}\){_GAP}?|0[1-9][0-9]{{0,3}}{_GAP})"
        rf"(?:[0-9]{{6,8}}|[0-9]{{2,4}}(?:{_GAP}[0-9]{{2,4}}){{1,3}})(?! [0-9]{{2}}\b)"
        rf"|(?<![0-9] )1[3-9][0-9]{_GAP}[0-9]{{4}}{_GAP}[0-9]{{4}}"
        rf")|(?<={_CALLED})(?<called>[0-9](?:{_GAP_OR_DOT}?[0-9]){{6,14}})){_LAST}",
        r"\d([^\w\n:,/]{0,2}\d){6}",
        _is_phone,
    ),
}
"""In the order in which they are looked for: a card's digits could pass for a phone number."""

BARE_PHONE = PersonalKind(r"^\+?[0-9(][0-9 ().-]{5,18}[0-9]$", r"\d\d")
"""A whole cell, in a column whose name says what it holds."""
