"""Word's equations (OMML) to MathML."""

import re
from html import escape
from xml.etree.ElementTree import Element

from tokenkiln.documents.word.parts import is_on, value
from tokenkiln.web.symbol_font import from_symbol_font

_SIMPLE = {
    "sSub": ("msub", "e", "sub"),
    "sSup": ("msup", "e", "sup"),
    "sSubSup": ("msubsup", "e", "sub", "sup"),
    "limLow": ("munder", "e", "lim"),
    "limUpp": ("mover", "e", "lim"),
    "box": ("mrow", "e"),
    "func": ("mrow", "fName", "e"),
}
_WRAPPERS = ("oMath", "ins", "moveTo", "sdt", "sdtContent", "hyperlink", "smartTag", "fldSimple")
_TOKENS = re.compile(r"(\d+(?:\.\d+)?)|([^\W\d_]+)|(\s+)|.")


def mathml_of(equation: Element, *, is_displayed: bool) -> str:
    return f'<math display="{"block" if is_displayed else "inline"}">{_row(equation)}</math>'


def _row(node: Element | None) -> str:
    return f"<mrow>{''.join(map(_part, () if node is None else node))}</mrow>"


def _tag(name: str, *children: str, attributes: str = "") -> str:
    return f"<{name}{attributes and ' '}{attributes}>{''.join(children)}</{name}>"


def _part(node: Element) -> str:
    def row(name: str) -> str:
        return _row(node.find(name))

    def setting(name: str, default: str | None = None) -> str | None:
        given = value(node, f"{node.tag}Pr/{name}")
        return default if given is None else given

    def sign(name: str, default: str) -> str:
        return _tag("mo", escape(setting(name, default) or ""))

    def unless_hidden(name: str) -> str:
        return _row(None) if is_on(setting(f"{name}Hide")) else row(name)

    if node.tag in _SIMPLE:
        return _tag(_SIMPLE[node.tag][0], *map(row, _SIMPLE[node.tag][1:]))
    match node.tag:
        case "r":
            return _run(node)
        case "f" if setting("type") == "lin":
            return _tag("mrow", _as_one(node.find("num")), "<mo>/</mo>", _as_one(node.find("den")))
        case "f":
            bar = 'linethickness="0"' if setting("type") == "noBar" else ""
            return _tag("mfrac", row("num"), row("den"), attributes=bar)
        case "rad":
            return _tag("mroot", row("e"), unless_hidden("deg"))
        case "sPre":
            return _tag("mmultiscripts", row("e"), _tag("mprescripts"), row("sub"), row("sup"))
        case "nary":
            limits = map(unless_hidden, ("sub", "sup"))
            return _tag("msubsup", sign("chr", "∫"), *limits) + row("e")
        case "d":
            inside = sign("sepChr", "|").join(map(_row, node.iterfind("e")))
            return _tag("mrow", sign("begChr", "("), inside, sign("endChr", ")"))
        case "acc":
            return _tag("mover", row("e"), sign("chr", "\u0302"))
        case "bar" | "groupChr":
            mark = sign("chr", "¯" if node.tag == "bar" else "⏟")
            return _tag("mover" if setting("pos") == "top" else "munder", row("e"), mark)
        case "borderBox":
            is_struck = any(is_on(setting(f"strike{way}")) for way in ("H", "BLTR", "TLBR"))
            notation = "updiagonalstrike" if is_struck else "box"
            return _tag("menclose", row("e"), attributes=f'notation="{notation}"')
        case "phant":
            return row("e") if is_on(setting("show", "1")) else ""
        case "m":
            rows = (map(_row, each.iterfind("e")) for each in node.iterfind("mr"))
            return _tag("mtable", *(_tag("mtr", *cells) for cells in rows))
        case "eqArr":
            # In its rows, & only marks where they align.
            lines = (_row(each).replace("<mo>&amp;</mo>", "") for each in node.iterfind("e"))
            return _tag("mtable", *(_tag("mtr", line) for line in lines))
    return _row(node) if node.tag in _WRAPPERS else ""


def _as_one(node: Element | None) -> str:
    """In a fraction on one line, a + b needs brackets."""
    is_sum = node is not None and re.search("[-+−±]", "".join(map(_text, node.iterfind("r")))[1:])
    return f"<mo>(</mo>{_row(node)}<mo>)</mo>" if is_sum else _row(node)


def _text(run: Element) -> str:
    text = "".join(part.text or "" for part in run.iterfind("t"))
    text += "".join(chr(int(symbol.get("char", "20"), 16)) for symbol in run.iterfind("sym"))
    fonts = value(run, "rPr/rFonts", "ascii"), value(run, "sym", "font")
    return from_symbol_font(text) if "Symbol" in fonts else text


def _run(run: Element) -> str:
    text, weight = _text(run), value(run, "rPr/sty")
    if is_on(value(run, "rPr/vanish")):
        return ""
    if is_on(value(run, "rPr/nor")):
        return _tag("mtext", escape(text))
    script = (value(run, "rPr/scr") or "").replace("roman", "")
    variant = script or {"p": "normal", "b": "bold", "bi": "bold-italic"}.get(
        weight or "", "italic"
    )
    return "".join(
        _tag("mi", escape(token[0]), attributes=f'mathvariant="{escape(variant)}"')
        if token[2]
        else _tag("mn" if token[1] else "mo", escape(token[0]))
        for token in _TOKENS.finditer(text)
    )
