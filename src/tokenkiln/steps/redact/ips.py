"""IP addresses. Versions and the numbers of sections have the same shape."""

import ipaddress
import re
from typing import Any

from tokenkiln.steps.redact.kind import DIGIT, WORD, Kind, after, before

_OCTET = r"(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
_IPV4 = rf"(?:{_OCTET}\.){{3}}{_OCTET}"
_VERSION = re.compile(
    r"(?i:\b(v|ver|versi[oóã]\w*|верси\w+|release|build|rev|revision|firmware|driver|kernel|patch"
    r"|section|chapter|oid|ec|linux|as of)\b[\"'.:=( ]*|(版本|バージョン|버전)[:： ]*"
    r"|[a-z]version[\"'=:( ]+|[=<>~]=|[<>~]= |§ ?|[a-z]{3}-)$|(?<![/\w])[A-Z][a-z]+[A-Za-z]*/$"
)
_NETWORK = re.compile(
    r"(?i)(?<![a-z])(ip(v4|s)?|\w*addr(ess(es)?)?|adress\w*|\w*host(name)?s?|\w*servers?|serveur|dns"
    r"|inet|gateway|gw|ping|ssh|telnet|rout(e|er|ing)|subnet|netmask|proxy|client|peer|src|dst|tcp"
    r"|udp|connect\w*|log(ged )?in|request|traffic|firewall|port)(?![a-z])"
    r"|адрес|сервер|地址|服务器|アドレス|サーバ|주소|서버"
)
_IN_A_URL = re.compile(r"(://|@)$")
_PORT_OR_MASK = re.compile(r":\d{2,5}\b|/[1-3]?\d\b(?!\.\d)|\]? - - \[")
_HEADING = re.compile(r"[\s#*/=•-]*")
_PRODUCT = re.compile(r"(?<![/\w])[a-z]{4,}/$")
_RESOLVERS = ("8.8.8.8", "8.8.4.4", "9.9.9.9", "1.1.1.1", "1.0.0.1")


def _length(match: Any) -> int:
    is_address = _is_ipv6(match[0]) if ":" in match[0] else _is_ipv4(match)
    return len(match[0]) * is_address


def _is_ipv6(found: str) -> bool:
    """A global or a local one. 2000::4 is a slice."""
    try:
        ipaddress.IPv6Address(found)
    except ValueError:
        return False
    is_slice = re.fullmatch(r"\d+::\d*", found)
    return not is_slice and bool(re.match(r"(?i)[23f][0-9a-f]{3}:.*\d|::ffff:", found))


def _is_ipv4(match: Any) -> bool:
    """Four small numbers are an address only where the words around them say so."""
    found, left, right = match[0], before(match), after(match)
    first, *others = map(int, found.split("."))
    if first in (0, 127, 255) or _VERSION.search(left[-24:]):
        return False
    if (first >= 100 and any(others)) or max(others) >= 60 or found.startswith("10.0."):
        return True
    if _IN_A_URL.search(left[-3:]) or _PORT_OR_MASK.match(right):
        return True
    if _PRODUCT.search(left):
        return False
    is_heading = _HEADING.fullmatch(left) and re.match(r"\.?\s+[^\sa-z\d-]|\.\s", right)
    if is_heading or re.match(r"[-+~][a-z\d](?![\d.])|[-+~][a-z]", right):
        return False
    is_cited = re.match(r"\.? ?[,，]? ?[“«„「\"][^\s,)]|\.? ?[节節절]", right)
    is_likely = first == 10 or (first + max(others) >= 90 and any(others)) or found in _RESOLVERS
    return not is_cited and bool(is_likely or _NETWORK.search(f"{left[-40:]} {right[:16]}"))


IP = Kind(
    rf"(?<!{WORD}|{WORD}[.]|[0-9a-fA-F:]:(?=[0-9a-fA-F]*:))"
    rf"(?:(?:[0-9a-fA-F]{{0,4}}:){{2,7}}(?:{_IPV4}|[0-9a-fA-F]{{1,4}}|(?<=::))|{_IPV4})"
    rf"(?!{WORD}|\.[0-9])",
    rf"{DIGIT}([.．]{DIGIT}+){{3}}|[23fF][0-9a-fA-F]{{3}}:[0-9a-fA-F]*:|::[fF]{{4}}:",
    _length,
)
