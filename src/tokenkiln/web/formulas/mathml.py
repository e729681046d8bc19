"""Presentation MathML to LaTeX."""

import re
import unicodedata

from turbohtml import Element

from tokenkiln.web.formulas.symbols import (
    FUNCTIONS,
    OVER,
    UNDER,
    font_of,
    in_maths,
    in_text,
    joined,
)

_MAX_DEPTH = 100
_ROWS = ("math", "mrow", "mstyle", "mpadded", "mtd", "none")
_MATRICES = {"()": "pmatrix", "[]": "bmatrix", "{}": "Bmatrix", "||": "vmatrix", "‖‖": "Vmatrix"}
_MATRICES |= {"∣∣": "vmatrix", "∥∥": "Vmatrix", "{": "cases"}
_ENCLOSURES = {"radical": r"\sqrt", "box": r"\boxed", "roundedbox": r"\boxed", "circle": r"\boxed"}
_ENCLOSURES |= {"top": r"\overline", "bottom": r"\underline", "longdiv": r"\overline"}
_ENCLOSURES |= dict.fromkeys(
    ("updiagonalstrike", "downdiagonalstrike", "horizontalstrike"), r"\cancel"
)
_WIDE = {r"\hat": r"\widehat", r"\tilde": r"\widetilde", r"\vec": r"\overrightarrow"}
_ATOM = re.compile(r".|[\d.]+|\\[A-Za-z]+(\{[^{}]*\})?|\\.|[(\[].*[)\]]")
_TAKES_LIMITS = re.compile(
    r"\\(sum|(co)?prod|i*nt|oint|big[a-z]+|lim(inf|sup)?|max|min|sup|inf|(under|over)brace\{.*)"
)
_WIDTH = re.compile(r"([\d.]+)em")


class UnknownMarkupError(Exception):
    """The formula has a part that LaTeX can't be written for."""


def latex_of(math: Element) -> str:
    latex = _latex(math, 0)
    while latex.endswith(("\\ ", "\\,")) and not latex.endswith("\\\\ "):
        latex = latex[:-2]
    return latex.removeprefix("\\ ").strip()


def _name(node: Element) -> str:
    return node.tag.rpartition(":")[2]


def _children(node: Element) -> list[Element]:
    return [child for child in node if type(child) is Element]


def _latex(node: Element, depth: int) -> str:
    name, children = _name(node), _children(node)
    if depth > _MAX_DEPTH or (name in ("mi", "mo") and node.select_one("mglyph,img")):
        raise UnknownMarkupError
    if name in ("mi", "mn", "mo", "mtext", "ms"):
        return _token(node, name)
    if name in ("semantics", "maction"):
        return _latex(children[0], depth + 1) if children else ""
    if name in ("mphantom", "maligngroup", "malignmark", "annotation", "annotation-xml"):
        return ""
    if name == "mtable":
        is_aligned = (node.attr("columnalign") or "").startswith("right left")
        return _table(node, "aligned" if is_aligned else "matrix", depth)
    if name == "mfenced":
        return _fenced(node, children, depth)
    if name == "mmultiscripts" and children:
        return _multiscripts(children, depth)
    if name in _ROWS:
        row = _row(children, depth) if children else in_maths(node.text.strip())
        font = font_of(node.attr("mathvariant") or "")
        return f"{font}{{{row}}}" if font and row else row
    if name == "mspace":
        return _space(node) + _row(children, depth)
    if name == "msqrt":
        return rf"\sqrt{{{_row(children, depth)}}}"
    if name == "menclose":
        notation = (node.attr("notation") or "").split() or ["longdiv"]
        if notation[0] not in _ENCLOSURES:
            raise UnknownMarkupError
        bracket = ")" if notation[0] == "longdiv" else ""
        return f"{_ENCLOSURES[notation[0]]}{{{bracket}{_row(children, depth)}}}"
    match name, [_latex(child, depth + 1) for child in children]:
        case "mfrac", [above, below]:
            return rf"{{{above} \atop {below}}}" if _is_stack(node) else _of(r"\frac", above, below)
        case "mroot", [base, index]:
            return _of(rf"\sqrt[{index}]" if index else r"\sqrt", base)
        case "msub", [base, below]:
            return _scripted(base, below, "")
        case "msup", [base, above]:
            return _scripted(base, "", above)
        case "msubsup", [base, below, above]:
            return _scripted(base, below, above)
        case "munder", [base, below]:
            return _limits(base, children[1], below, None, "")
        case "mover", [base, above]:
            return _limits(base, None, "", children[1], above)
        case "munderover", [base, below, above]:
            return _limits(base, children[1], below, children[2], above)
    raise UnknownMarkupError


def _of(command: str, *arguments: str) -> str:
    return command + "".join(f"{{{argument}}}" for argument in arguments)


def _token(node: Element, name: str) -> str:
    spaced = re.sub(r"\s+", " ", node.text)
    text, variant = spaced.strip(), node.attr("mathvariant") or ""
    if not text:
        return "\\ " if spaced and name != "mi" else ""
    if text in FUNCTIONS:
        return f"\\{text}"
    if name == "ms":
        return in_text(f'"{text}"')
    has_letters = any(c.isalpha() and (c.isascii() or len(text) > 1) for c in text)
    if (name == "mtext" and (has_letters or " " in text)) or (has_letters and " " in text):
        return in_text(spaced)
    latex = in_maths(text)
    if font := font_of(variant):
        return _of(font, in_maths(unicodedata.normalize("NFKC", text)))
    is_upright = variant == "normal" or (len(text) > 1 and name != "mn" and variant != "italic")
    return _of(r"\mathrm", latex) if is_upright and text.isascii() and text.isalpha() else latex


def _space(node: Element) -> str:
    if node.attr("linebreak") == "newline":
        return r"\\ "
    width = node.attr("width") or ""
    if not width.strip("0.emxpt") or width.startswith(("-", "negative")):
        return ""
    ems = _WIDTH.fullmatch(width)
    return r"\quad" if ems and ems[1][0] in "123456789" else "\\ "


def _row(children: list[Element], depth: int) -> str:
    """Brackets around a table or a stack make one thing of it."""
    parts, at = [], 0
    while at < len(children):
        opening, inner, closing = (*children[at : at + 3], None, None)[:3]
        assert opening
        if inner and _name(opening) == "mo":
            is_closed = closing and _name(closing) == "mo"
            fences = opening.text.strip() + (closing.text.strip() if closing and is_closed else "")
            if (is_closed or not closing) and (whole := _bracketed(fences, inner, depth)):
                parts.append(whole)
                at += 3
                continue
        parts.append(_latex(opening, depth + 1))
        at += 1
    return joined(parts)


def _bracketed(fences: str, inner: Element, depth: int) -> str | None:
    if fences not in _MATRICES:
        return None
    while _name(inner) in _ROWS and len(children := _children(inner)) == 1:
        inner = children[0]
    if _name(inner) == "mtable":
        return _table(inner, _MATRICES[fences], depth + 1)
    if fences == "()" and _is_stack(inner):
        return _of(r"\binom", *(_latex(child, depth + 1) for child in _children(inner)))
    return None


def _is_stack(node: Element) -> bool:
    thickness = node.attr("linethickness")
    return _name(node) == "mfrac" and bool(thickness and not thickness.strip("0.emxpt"))


def _fenced(node: Element, children: list[Element], depth: int) -> str:
    opening, closing = node.attr("open", "(") or "", node.attr("close", ")") or ""
    if len(children) == 1 and (whole := _bracketed(opening + closing, children[0], depth)):
        return whole
    separators = "".join((node.attr("separators", ",") or "").split())
    parts = [in_maths(opening)]
    for at, child in enumerate(children):
        parts += [in_maths(separators[:at][-1:]), _latex(child, depth + 1)]
    return joined([*parts, in_maths(closing)])


def _table(table: Element, environment: str, depth: int) -> str:
    lines = []
    for row in _children(table):
        cells = _children(row) if _name(row) in ("mtr", "mlabeledtr") else [row]
        if _name(row) == "mlabeledtr":
            cells = cells[1:] + cells[:1]
        lines.append(" & ".join(_latex(cell, depth + 1) for cell in cells))
    if len(lines) == 1 and " & " not in lines[0] and environment in ("matrix", "aligned"):
        return lines[0]
    body = r" \\ ".join(lines)
    return rf"\begin{{{environment}}} {body} \end{{{environment}}}"


def _scripted(base: str, below: str, above: str) -> str:
    if not (_ATOM.fullmatch(base) or _TAKES_LIMITS.fullmatch(base)):
        base = f"{{{base}}}"
    above = r"\circ" if above == r"^{\circ}" else above
    raised = above if not above.strip("'") else _of("^", above)
    return base + (below and _of("_", below)) + raised


def _limits(base: str, under: Element | None, below: str, over: Element | None, above: str) -> str:
    if _TAKES_LIMITS.fullmatch(base):
        return _scripted(base, below, above)
    for script, latex, accents, command in (
        (under, below, UNDER, r"\underset"),
        (over, above, OVER, r"\overset"),
    ):
        if script and (accent := accents.get(script.text.strip())):
            base = _of(accent if _ATOM.fullmatch(base) else _WIDE.get(accent, accent), base)
        elif latex:
            base = _of(command, latex, base)
    return base


def _multiscripts(children: list[Element], depth: int) -> str:
    names = list(map(_name, children))
    split = names.index("mprescripts") if "mprescripts" in names else len(names)

    def scripts(nodes: list[Element]) -> str:
        parts = [_latex(node, depth + 1) for node in nodes]
        return "".join(_scripted("", *pair) for pair in zip(parts[::2], parts[1::2], strict=False))

    after = scripts(children[1:split]).removeprefix("{}")
    return (
        scripts(children[split + 1 :]) + _scripted(_latex(children[0], depth + 1), "", "") + after
    )
