"""Phone numbers. Any digits could be one, so something must say that they are.

That is a word before them, a country's code, a country's own grouping, or the text's script.
libphonenumber then tells whether the country has such a number.
"""

import re
from functools import cache
from itertools import pairwise
from typing import Any

import regex

from tokenkiln.steps.redact.kind import DIGIT, FIRST, GAP, LAST, Kind, after, before

_LABEL = (
    r"(?:(?i:(?<!\p{L}|\w[./])(?:tel|tlf|ph|(?:tele|cell ?)?phones?|mobile?|cell|fax|hotline"
    r"|whatsapp|(?:call|text|reach|ring|dial)(?: me| us| him| her| them)|call(?= (?:at|on))"
    r"|puh(?:elin\w*)?"
    r"|t[eé]l[eé](?:f|ph)o+n\w*|tél|handy|rufnummer|portable|m[oó]vil|celular|cellulare|sđt"
    r"|điện thoại|telepon|тел(?:ефон\w*)?|моб|факс|τηλ\w*"
    r"|טלפון|נייד|फ़?ोन|मोबाइल|ফোন|ဖုန်း|মোবাইল)"
    r"|(?<=[a-z])Phone)|电话|手机|热线|传真|電話|手機|携帯|전화|휴대폰|연락처|โทร\p{Thai}{0,6}"
    r"|(?:هاتف|جوال|موبايل|تلفن|موبایل|فون)\p{Arabic}{0,2})"
    r"(?i:[ _-]?(?:number|nummer|numero|num|nr|no|is|ist|at|on|#"
    r"|号码?|號碼|番号|번호|[是为は는]|नंबर))"
    r"{0,3}[\"'.:：=) ]{0,5}"
)
_END = rf"(?:(?=(?i:x|ext\.? ?)\d{{1,5}}\b)|(?u:{LAST}))"  # an extension may touch it
_LABELLED = regex.compile(f"(?r){_LABEL}$")
_COUNTRIES = (
    "GB DE FR JP KR CN TW IN ID PK BD TH VN PH MY TR IR EG SA AE IL UA IT NL BE CH AT SE FI RO "
    "AU NZ ZA NG KE AR IE BG RS MM LK"
)
"""Those whose numbers are written with a 0 before them."""
_GROUPINGS = {
    "US": r"[2-9]\d\d \d{3}[ -]\d{4}",
    "CN": r"1[3-9]\d[ -]\d{4}[ -]\d{4}|[48]00-\d{3,4}-\d{3,4}",
    "IN": r"0?[6-9]\d{4}[ -]\d{5}",
    "BR": r"\(\d\d\) ?9?\d{4}[ -]\d{4}",
    "RU": r"8[ -]?(?:\(\d{3}\) ?|\d{3}[ -])\d{3}[ -]\d\d[ -]?\d\d",
    "ES": r"[6-9]\d\d \d\d \d\d \d\d",
    "GR": r"21 \d{4} \d{4}|69\d \d{3} \d{4}",
    "KZ": r"8 ?\(7\d\d\) ?\d{3}[ -]\d\d[ -]?\d\d",
    "PL": r"[1-9]\d \d{3} \d\d \d\d",
    "IT": r"3\d\d \d{3} \d{4}",
}
_BY_SCRIPT = {
    "Han": "CN TW JP",
    "Hiragana": "JP",
    "Hangul": "KR",
    "Arabic": "EG SA IR AE PK IQ MA DZ",
    "Devanagari": "IN",
    "Bengali": "BD IN",
    "Thai": "TH",
    "Hebrew": "IL",
    "Greek": "GR",
    "Cyrillic": "RU UA",
}
_SCRIPT = regex.compile("|".join(rf"(?<{name}>\p{{{name}}})" for name in _BY_SCRIPT))
_DATE = re.compile(
    r"[0-3]?\d([ ./-])[0-3]?\d\1(19|20)\d\d(?!\d)|(19|20)\d\d([./-])\d\d?\4\d\d?(?!\d)"
    r"|(19|20)\d\d ?- ?(19|20)\d\d$"
)
_POSTCODE = re.compile(r"\d{5}-\d{4}")
_NUMBER_BEFORE = re.compile(r"(?<![^\s(\[|:])(-?[\d.]+|[0-9a-f]{2}|[0-9A-F]{2}) +$")
_NUMBER_AFTER = re.compile(r" +(-?[\d.]+|[a-f]\d|\d[a-f]|ff|[0-9A-F]{2})(?![^\s)\],|])")
_OTHER_NUMBER = re.compile(
    r"(?i)\b(isbn|issn|doi|lccn|oclc|order|invoice|serial|part|patent|sku|id)\b[^\d,;]{0,10}$"
    r"|(/[\w.-]*|\b10\.\d{4,5})/[\w.-]*$"  # a path, or a DOI
)


def _length(match: Any) -> int:
    found = match[0]
    left = before(match)
    is_other = _OTHER_NUMBER.search(left[-40:])
    if match["abroad"] and not (is_other and found[0] == "0") and (length := _international(found)):
        return length
    digits = "".join(groups := re.findall(r"\d+", found))
    if _DATE.match(found) or len(digits) > 15:
        return 0
    if _LABELLED.match(left):
        return len(found) * (len(digits) >= 7 and not _is_round(digits))
    if match["abroad"] or match["labelled"] or is_other:
        return 0
    if match["american"]:
        return len(found)
    if match["bare"]:
        script = _SCRIPT.search(left[-12:] + after(match)[:12])
        countries = _BY_SCRIPT[str(script.lastgroup)] if script and not _is_round(digits) else ""
        return len(found) * _is_national(digits, countries, mobile=True)
    if not found.strip("0123456789 ") and (
        _is_series(groups) or _NUMBER_BEFORE.search(left[-16:]) or _NUMBER_AFTER.match(after(match))
    ):
        return 0
    if groups[0].endswith("0000"):  # a range
        return 0
    if match["trunk"]:
        is_shaped = len(digits) >= 9 and not _POSTCODE.fullmatch(found) and len(set(digits)) > 2
        return len(found) * (is_shaped and _is_national(digits, _COUNTRIES))
    countries = " ".join(name for name, shape in _GROUPINGS.items() if re.fullmatch(shape, found))
    return len(found) * _is_national(digits, countries)


def _international(found: str) -> int:
    """The length of its longest part that is a number: a group of other digits may follow."""
    import phonenumbers

    if re.fullmatch(r"\+\d+\.\d+", found):
        return 0
    possible = 0
    for end in reversed([group.end() for group in re.finditer(r"\d+(?= |$)", found)]):
        written = re.sub("^00", "+", found[:end].removeprefix("("))
        try:
            number = phonenumbers.parse(written)
        except phonenumbers.NumberParseException:
            continue
        if phonenumbers.is_valid_number(number):
            return end
        # Lists of numbers in use lag behind, and people make numbers up.
        is_plain = re.fullmatch(r"\+1[2-9]\d{9}|\+44\d{10}|\+\d{1,3}[ (-].{8,}", written)
        whole = phonenumbers.is_possible_number_with_reason(number)
        if is_plain and found[0] != "0" and whole == phonenumbers.ValidationResult.IS_POSSIBLE:
            possible = possible or end
    return possible


def _is_national(digits: str, countries: str, *, mobile: bool = False) -> bool:
    return any(_plan(country, mobile).fullmatch(digits) for country in countries.split())


@cache
def _plan(country: str, mobile: bool) -> re.Pattern[str]:
    """libphonenumber's own patterns, since to parse a number for each country takes far longer."""
    from phonenumbers import PhoneMetadata

    plan: Any = PhoneMetadata.metadata_for_region(country)
    others = (plan.fixed_line, plan.toll_free, plan.shared_cost, plan.voip, plan.uan)
    kinds = filter(None, (plan.mobile, *(() if mobile else others)))
    patterns = (kind.national_number_pattern for kind in kinds)
    is_optional = not mobile or country in ("CN", "IN")
    prefix = f"(?:{plan.national_prefix or ''}){'?' * is_optional}"
    return re.compile(f"{prefix}(?:{'|'.join(filter(None, patterns))})")


def _is_round(digits: str) -> bool:
    """Or next to a power of two, as sizes and limits are."""
    number = int(digits)
    return digits.endswith("000000") or min(number.bit_count(), (number + 1).bit_count()) <= 2


def _is_series(groups: list[str]) -> bool:
    numbers = list(map(int, groups))
    steps = {later - earlier for earlier, later in pairwise(numbers)}
    return (
        (len(numbers) > 2 and len(steps) == 1)
        or all(number % 10 == 0 or number.bit_count() == 1 for number in numbers)
        or groups.count("00") > 1
        or (len(groups) > 2 and all(group[0] == "0" for group in groups))
    )


PHONE = Kind(
    rf"(?a)(?=[\d+(])(?<!\d)(?:(?u:{FIRST})(?:"
    r"(?<abroad>(?:\+|00(?=\d{1,3}[ -]))[1-9]\d{0,2}(?:[ .-]?\(\d{1,4}\))?"
    r"(?:(?: ?[/-] ?|[ .])?\d){5,13}"
    r"|\(\+[1-9]\d{0,2}\)(?:[ .-]?\d){6,12})"
    r"|(?<american>(?:1[ .-])?(?:\(\d{3}\)[ -]?\d{3}[ .-]|\d{3}-\d{3}-|[2-9]\d\d\.\d{3}\.)\d{4})"
    r"|(?<!\d )(?<trunk>(?:\(0[1-9]\d{0,3}\)[ -]?|0[1-9]\d{0,3}(?: ?/ ?|[ -]|\(\d{2,4}\)(?=\d{4})))"
    r"(?:\d{5,8}|\d{2,4}(?:[ -]\d{2,5}){1,3}|(?<=\))\d{4})|0[1-9](?:\.\d\d){4})(?! \d\d\b)"
    rf"|(?<!\d )(?:{'|'.join(_GROUPINGS.values())})"
    r"|(?<bare>[016-9]\d{9,10})(?<=[^\x00-\x7f].{10,23}|(?=.{0,12}[^\x00-\x7f]))"
    rf"){_END}"
    rf"|(?<!\d[ .,-]|, )(?=[\d(](?:[ ().-]{{0,2}}\d){{6}})(?u:(?<={_LABEL}))"
    rf"(?<labelled>(?:\(\d{{1,5}}\) ?)?\d(?:[ ./-]?\d){{4,14}}){_END})",
    rf"{DIGIT}(({GAP}|[.()/．（）]){{0,3}}{DIGIT}){{6}}",
    _length,
)
