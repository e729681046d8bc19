"""Comments and tags."""

import html
import re
from functools import cache

from tokenkiln.wiki.marks import BREAK, CLOSE, EXTERNAL, HOLE, MISSING, OPEN

_DROPPED = (
    "ref|references|gallery|imagemap|timeline|graph|score|hiero|mapframe|maplink|templatestyles"
    "|templatedata|includeonly|indicator|inputbox|categorytree|dynamicpagelist|charinsert|phonos"
    "|script|style|rp|rt"
)
_VERBATIM = "nowiki|pre|syntaxhighlight|source|math|chem|ce"
_BLOCKS = "p|div|blockquote|center|ul|ol|dl|hr|h[1-6]|caption|tr"
_INLINE = (
    "abbr|b|bdi|bdo|big|cite|code|data|del|dfn|em|font|i|img|ins|kbd|mark|noinclude|onlyinclude|q"
    "|rb|rtc|ruby|s|samp|section|small|span|strike|strong|sub|sup|td|th|time|tt|u|var|wbr|poem"
    "|langconvert|table|tbody|thead|nowiki|math|ref|references|gallery"
)
_OPAQUE = re.compile(rf"<(?:!--|(?i:({_DROPPED}|{_VERBATIM}|code|poem))(?=[\s/>])([^<>]*+)>)")
_TAG = re.compile(rf"<(?i:/?(?:(br|li|dd|dt)|({_BLOCKS})|{_INLINE}))(?=[\s/>])[^<>]*+>")
_SCRIPT = re.compile(r"<su([bp])>([^<>\n]{1,60}+)</su\1>")
_SET_ASIDE = re.compile(f"{OPEN}((?:[0-9a-fA-F]{{2}})*+){CLOSE}|[{OPEN}{CLOSE}]")
_IS_INLINE = re.compile(r"\binline\b|enclose\W+none")
_LANGUAGE = re.compile(r"\blang\s*=\s*[\"']?([\w+#-]+)")
_INDENTED = re.compile(r"(?:\n [^\n]*+){2,}+")
_DROPPED_NAMES = frozenset(_DROPPED.split("|"))
_SCRIPTABLE = "0123456789+-−"
_SCRIPTS = {
    "p": str.maketrans(_SCRIPTABLE, "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻"),
    "b": str.maketrans(_SCRIPTABLE, "₀₁₂₃₄₅₆₇₈₉₊₋₋"),
}


def set_aside(text: str) -> str:
    """Drop comments, references and galleries. Put code and maths out of the passes' reach."""
    kept, position, never_closed = [], 0, set()
    while opening := _OPAQUE.search(text, position):
        kept.append(text[position : opening.start()])
        position = opening.end()
        if not opening[1]:
            end = text.find("-->", position)
            position = len(text) if end < 0 else end + 3
            if kept[-1].endswith("\n") and text.startswith("\n", position):
                position += 1
            continue
        name = opening[1].lower()
        is_empty = opening[2].endswith("/") or name in never_closed
        closing = None if is_empty else _closing(name).search(text, position)
        if closing:
            kept.append(_replacement(name, opening[2], text[position : closing.start()]))
            position = closing.end()
        else:
            kept.append(HOLE)
            if not is_empty:  # remembered, or many of them would each search to the page's end
                never_closed.add(name)
    kept.append(text[position:])
    return "".join(kept)


@cache
def _closing(name: str) -> re.Pattern[str]:
    return re.compile(rf"</(?i:{name})\s*>")


def _replacement(name: str, attributes: str, content: str) -> str:
    if name == "hiero":  # signs that stand for a word
        return MISSING
    if name in _DROPPED_NAMES or not content.strip():
        return " " if name == "nowiki" and content else HOLE
    if name == "poem":
        lines = set_aside(content).strip().split("\n")
        return "\n\n" + BREAK.join(line.lstrip(": ") for line in lines) + "\n\n"
    if name == "code":
        content = set_aside(content)
        if "[[" in content or "{{" in content or "''" in content:  # wikitext still works in there
            return content
        content = restore(strip_tags(content)).replace(HOLE, "").replace(BREAK, "\n")
        if MISSING in content:
            return MISSING
    if name in ("math", "chem", "ce"):
        formula = " ".join(content.split())
        content = f"${formula}$" if name == "math" else rf"$\ce{{{formula}}}$"
    elif name in ("nowiki", "pre", "code"):
        content = decode_entities(content)
    is_inline = name == "code" or _IS_INLINE.search(attributes)
    if name in ("pre", "syntaxhighlight", "source", "code") and ("\n" in content or not is_inline):
        language = _LANGUAGE.search(attributes)
        return _fenced(content, language[1].lower() if language else "")
    return _marked(content.strip("\n"))


def _marked(text: str) -> str:
    return OPEN + text.encode().hex() + CLOSE


def _fenced(code: str, language: str = "") -> str:
    """So that steps know it for code."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    lines = code.rstrip().lstrip("\n")
    return BREAK + _marked(f"{fence}{language}\n{lines}\n{fence}") + BREAK


def fence_indented(text: str) -> str:
    """Lines that begin with a space are preformatted. One alone is most often a slip."""

    def fenced(lines: re.Match[str]) -> str:
        code = strip_tags(lines[0]).replace(HOLE, "").replace(EXTERNAL, "").replace("\n ", "\n")
        if MISSING in code or BREAK in code or code.count("\n") != lines[0].count("\n"):
            return lines[0]
        is_block = code.strip().count("\n") > 0
        return f"\n\n{_fenced(restore(decode_entities(code)))}\n" if is_block else lines[0]

    return _INDENTED.sub(fenced, text)


def restore(text: str) -> str:
    return (
        _SET_ASIDE.sub(lambda mark: bytes.fromhex(mark[1] or "").decode(errors="ignore"), text)
        if OPEN in text or CLOSE in text
        else text
    )


def strip_tags(text: str) -> str:
    """Only the tags that MediaWiki knows, so `a <b and c> d` in prose is the only casualty."""
    text = _SCRIPT.sub(_raised_or_lowered, text)
    return _TAG.sub(lambda tag: BREAK if tag[1] else "\n\n" if tag[2] else "", text)


def _raised_or_lowered(tag: re.Match[str]) -> str:
    """Plain digits would turn 10<sup>6</sup> into 106."""
    content = tag[2].replace("&minus;", "−").replace(HOLE, "")
    if not content.strip(_SCRIPTABLE):
        return content.translate(_SCRIPTS[tag[1]])
    is_ending = content.isalpha() and content not in ("n", "x", "k", "i")  # as in 4th and XIXe
    if tag[1] == "b" or is_ending or "[" in content or MISSING in content:
        return content
    return f"^{content}" if len(content) == 1 else f"^({content})"


_ENTITY = re.compile(r"&(?:amp;)?(#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6}|[A-Za-z][A-Za-z0-9]{1,31});")


def decode_entities(text: str) -> str:
    """Only those that end in a semicolon: `&copy=1` in a URL is not one."""
    return _ENTITY.sub(lambda entity: html.unescape(f"&{entity[1]};"), text)
