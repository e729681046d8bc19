"""The kinds of personal data and secrets, and those that a prefix or a checksum tells."""

import re
from functools import cache
from typing import Any

from tokenkiln.steps.redact.emails import EMAIL
from tokenkiln.steps.redact.ips import IP
from tokenkiln.steps.redact.kind import DIGIT, FIRST, GAP, HYPHEN, LAST, WORD, Kind, after, before
from tokenkiln.steps.redact.phones import PHONE

_TOKENS = (
    r"sk-(?=[\w-]{0,200}?[A-Za-z0-9]{20})[\w-]+|[sr]k_live_\w{16,}|gh[pousr]_\w{30,}"
    r"|github_pat_\w{30,}|glpat-[\w-]{20,}|hf_[A-Za-z0-9]{30,}|xox[abprs]-[\w-]{20,}"
    r"|A[KS]IA[0-9A-Z]{16}|AIza[\w-]{35}|eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}"
)
_URL_PASSWORD = (
    r"://[\w.%+-]{0,64}:\K(?!(?i:(my)?(pass(word|wd)?|pwd?|secret)|x+)@)"
    r"[^\s/@$<{\[*\"'][^\s/@\"']{2,127}(?=@[\w\[])"
)
_ISSUERS = re.compile(
    r"4(\d{15}|\d{18})|(5[1-5]|222[1-9]|22[3-9]|2[3-6]|27[01]|2720|220[0-4]|35[2-8]|6011|64[4-9]|65)"
    r"\d*(?<=^.{16})|3[47]\d{13}|3(0[0-5]|[68]\d)\d{11}|62(\d{14}|\d{17})"
)
_CARD_WORD = re.compile(
    r"(?i)card|\bcc|visa|amex|\bpan\b|pay|account|kart|carte|tarjeta|карт|卡|カード|카드"
)
_SUM_BEFORE = re.compile(r"([=/^%<\[{]|[\w)] ?[*]|[\d)] ?-|\d{4},?|[a-z]\(|\(%o\d+\)) *$|\b0,$|-$")
_IN_A_TABLE = re.compile(r"\b[\dA-F]{4,5} \0|\0 [\dA-F]{4,5}\b")
_SUM_AFTER = re.compile(r" *([/^=+\]}]|[*]+ ?[\w(]|- *\d|,? *-?\d{5})")


def _iban_length(match: Any) -> int:
    """Each country has one length, and a word in capitals may follow."""
    from stdnum import iban

    found = re.match(rf"(?:[ -]?\w){{{_iban_size(match[0][:2])}}}\b", match[0])
    return found.end() if found and found[0] and iban.is_valid(found[0], check_country=False) else 0


@cache
def _iban_size(country: str) -> int:
    from stdnum import numdb

    layout = numdb.get("iban").info(country)[0][1].get("bban")
    return 4 + sum(map(int, re.findall(r"\d+", layout))) if layout else 0


def _card_length(match: Any) -> int:
    """One number in ten passes Luhn's check, so one in a sum or a list needs a word for it."""
    from stdnum import luhn

    cuts = (match[0], match[0][:19])  # three more digits may be its security code
    numbers = ((cut, re.sub(r"\D", "", cut)) for cut in cuts)
    valid = (cut for cut, digits in numbers if _ISSUERS.fullmatch(digits) and luhn.is_valid(digits))
    if not (found := next(valid, "")):
        return 0
    is_among_numbers = _SUM_BEFORE.search(before(match)) or _SUM_AFTER.match(after(match))
    is_in_table = match[1] == " " and _IN_A_TABLE.search(f"{before(match)}\0{after(match)}")
    is_doubtful = is_in_table or (is_among_numbers and not match[1])
    groups = list(map(int, re.findall(r"\d{4}", match[0])))
    if (is_doubtful or 0 < max(groups) - min(groups) < 10) and not _CARD_WORD.search(before(match)):
        return 0
    return len(found)


KINDS = {
    "secret": Kind(
        rf"(?a)(?<![\w-])(?:{_TOKENS})|-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----"
        r"(?:[\w\s+/=:,.()\\]|-(?!-))++-----END [A-Z ]+-----|" + _URL_PASSWORD,
        r"://[^\s/:@]*:[^\s/@]+@|"
        r"sk-[\w-]{20}|k_live_|gh[pousr]_|github_pat_|glpat-|hf_|xox.-|A[KS]IA|AIza|eyJ|TE KEY[- ]",
    ),
    "email": EMAIL,
    "iban": Kind(
        rf"(?<!{WORD})[A-Z]{{2}}[0-9]{{2}}(?:[ -]?[A-Z0-9]{{4}}){{2,7}}(?:[ -]?[A-Z0-9]{{1,3}})?"
        rf"(?!{WORD})",
        rf"[A-ZＡ-Ｚ]{{2}}{DIGIT}{{2}}({GAP}?[A-ZＡ-Ｚ{DIGIT}]{{4}}){{2}}",
        _iban_length,
    ),
    "credit_card": Kind(
        rf"(?=[2-6][0-9]{{3}})(?<![0-9]){FIRST}[0-9]{{4}}([ -]?)"
        rf"(?:[0-9]{{4}}\1[0-9]{{4}}\1[0-9]{{4}}(?:\1[0-9]{{3}})?|[0-9]{{6}}\1[0-9]{{4,5}}){LAST}",
        rf"{DIGIT}{{4}}{GAP}?{DIGIT}{{4,6}}{GAP}?{DIGIT}{{4}}",
        _card_length,
    ),
    "ssn": Kind(
        rf"(?=[0-8])(?!000|666){FIRST}(?:[0-9]{{3}}-(?!00)[0-9]{{2}}-"
        rf"|(?=[0-9 ]{{9}})(?<=(?i:\bssn|social security)[^\d\n]{{1,14}})[0-9]{{3}} ?[0-9]{{2}} ?)"
        rf"(?!0000)[0-9]{{4}}{LAST}",
        rf"{DIGIT}{{3}}{HYPHEN}{DIGIT}{{2}}{HYPHEN}{DIGIT}{{4}}|(?i:ssn|social security)\D+\d{{3}}",
    ),
    "ip": IP,
    "phone": PHONE,
}
"""In the order in which they are looked for: a card's digits could pass for a phone number."""
