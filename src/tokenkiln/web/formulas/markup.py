"""Finding formulas in a page's markup. The page's own TeX comes first, wherever it keeps it."""

import re
from urllib.parse import unquote, unquote_plus

import turbohtml
from turbohtml import Document, Element, Text

from tokenkiln.web.classes import Classes
from tokenkiln.web.formulas.mathml import UnknownMarkupError, latex_of
from tokenkiln.wiki.marks import MISSING

FORMULA = "x-formula"
"""The tag that stands for each. It has the attribute `display` if it takes a line."""
_MATH = r"math,m\:math,mml\:math"
_TAGGED = (
    rf"{_MATH},mjx-container,d-math,tex-math,epub\:switch,[data-tex],[data-latex],"
    r"object[data*=math],img:is([alt^='$'],[alt*='\\'],[alt*='^'],[src*=tex],[src*='cht=tx'],[src*='/math?'])"
)
_DRAWN = (
    *("katex-display", "katex", "mwe-math-element", "MathJax_Preview", "MathJax_Display"),
    *("MathJax", "MathJax_SVG_Display", "MathJax_SVG", "MJXc-display", "MathJax_CHTML"),
)
"""They hold a formula as it is drawn, and often its source too."""
_HOLDERS = (
    *("math", "tex", "latex", "equation", "formula", "math-tex", "math-container", "arithmatex"),
    *("math-inline", "math-display", "inline-math", "display-math", "displaymath", "formulaDsp"),
    *("formulaInl", "katex-eq", "wp-katex-eq", "texrender", "equation_image", "ztext-math"),
    *("ql-img-inline-formula", "ql-img-displayed-equation", "ql-formula", "latexcenter", "mathjax"),
    *("mwe-math-fallback-image-inline", "mwe-math-fallback-image-display", "inline-formula"),
)
"""They may hold its TeX, or a picture of it."""
_NO_DRAWING = f"{FORMULA},p,li,pre,h1,h2,h3"
_BARE_TEX = ("katex-eq", "wp-katex-eq", "ztext-math")
_SOURCES = ("data-tex", "data-latex", "data-math", "data-formula", "data-equation-content")
_DISPLAYED = re.compile(r"(?i)display|block|Dsp|latexcenter")
_TEX_IN_URL = re.compile(
    r"(?:latex\.php\?latex=|[?&]chl=|equation\?tex=|/math\?math=)([^&]+)"
    r"|(?:codecogs\.com/[\w.]+|m(?:ime|ath)tex(?:\.cgi)?)\?(.+)"
)
_URL_OPTIONS = re.compile(r"\\(?:dpi\{\d+\}|inline|bg_\w+|bg\{\w+\}|fn_\w+)")
_NO_TEX = re.compile(
    r"(?is).*\.(png|gif|svg|jpe?g)|(?=.* )[a-z ]{5,}\d*"
    r"|(equation|formula|image|graphic|latex|(inline)?math)\d*|.*\.\.\.\s+\.\.\..*|rendered by .*"
)  # a file's name, words, or what LaTeX2HTML cut short
_LIKE_TEX = re.compile(r"[\\^_]")
_SURELY_TEX = re.compile(
    r"\\(?:begin|frac|sqrt|sum|int|prod|math[a-z]+|left|cdot|infty)(?![A-Za-z])|[A-Za-z\d)]\^[\d{]"
)
_IN_WORDS = re.compile(r"[^\W\d_]{3,} [^\W\d_]{3,}")
_COMMENT = re.compile(r"(\\.)|%[^\n]*\n")
_WHOLE = re.compile(r"(?s)\$\$(.*)\$\$|\\\[(.*)\\\]|\$([^$]*)\$|\\\((.*)\\\)")
_STYLED = re.compile(r"(?s)\{\\(?:display|text)style (.*)\}")
_DELIMITED = re.compile(
    r"(?s)\$\$((?:[^$\\]|\\.|\$(?!\$))++)\$\$"
    r"|\\\[((?:[^\\]|\\[^\[\]])++)\\\]"
    r"|(\\begin\{((?:equation|align|alignat|eqnarray|gather|multline|displaymath)\*?)\}"
    r"(?:(?!\\(?:begin|end)\{\4\}).)*+\\end\{\4\})"
    r"|\\\(((?:[^\\]|\\[^()])++)\\\)"
    r"|\$latex ([^$]++)\$|\\\\"
)
_STARTS = ("\\(", "\\[", "$$", "\\begin{", "$latex ")
_OPENS = re.compile("|".join(map(re.escape, _STARTS)))
_COMMAND_INSIDE = re.compile(r"(?:\\[(\[]|\$\$|\$latex )[^$\\]{0,80}+\\[a-zA-Z]{2}")
_TYPESETTER = re.compile(r"(?i)mathjax|katex")
_CDATA = re.compile(r"%? ?<!\[CDATA\[|%? ?\]\]>")
_CODE = "pre,code,kbd,samp,tt,textarea"


def mark_scripts(document: Document) -> tuple[bool, bool]:
    """Put a FORMULA in place of each script that is one, as MathJax 2 has them.

    Returns whether there was any, and whether a script typesets the TeX in the page's text.
    """
    is_marked = is_typeset = False
    for script in document.select("script"):
        kind = script.attr("type") or ""
        if not kind.startswith("math/"):
            is_typeset |= bool(_TYPESETTER.search(script.attr("src") or kind))
            continue
        _remove_drawn(script)
        if "mml" in kind and (math := turbohtml.parse(script.text).select_one(_MATH)):
            script.replace_with(_element(*_of_mathml(math)))
        else:
            tex = _CDATA.sub("", script.text) if "tex" in kind else MISSING
            script.replace_with(_element(tex, "display" in kind))
        is_marked = True
    return is_marked, is_typeset


def mark_formulas(body: Element, classes: Classes, *, is_typeset: bool) -> bool:
    """Put a FORMULA in place of each element that is one. Returns whether there was any."""
    is_marked = False
    for table in classes.select(body, ("ltx_eqn_table",)):  # which only aligns an equation's parts
        for part in table.select("tr,td"):
            part.tag = "p" if part.tag == "tr" else "span"
            part.append(Text(" "))
    found = *classes.select(body, _DRAWN), *body.select(_TAGGED), *classes.select(body, _HOLDERS)
    for node in found:
        if not node.closest("body"):  # it went with another
            continue
        if formula := _formula(node, is_typeset):
            if node.tag in ("td", "th", "li", "p", "div", "dd"):
                node.clear()
                node.append(_element(*formula))
            else:
                node.replace_with(_element(*formula))
            is_marked = True
    return is_marked


def mark_delimited(body: Element, text: str, *, is_typeset: bool) -> bool:
    """The TeX that a script would typeset. `text` is the body's."""
    if not (("\\" in text or "$" in text) and any(start in text for start in _STARTS)):
        return False
    is_typeset = is_typeset or bool(_COMMAND_INSIDE.search(text))
    holders = ".math,.math-tex,.arithmatex,.math-container,.MathJax_Preview"
    is_marked = False
    for node in [n for n in body.descendants if type(n) is Text and _OPENS.search(n.data)]:
        parent = node.parent
        if type(parent) is not Element or parent.closest(f"{_CODE},{FORMULA}"):
            continue
        if is_typeset or parent.closest(holders):
            is_marked |= _split(node)
    return is_marked


def _split(node: Text) -> bool:
    """As MathJax does, it reads on past line breaks."""
    run: list[Text | Element] = [node]
    for sibling in node.next_siblings:
        if not (type(sibling) is Text or (type(sibling) is Element and sibling.tag == "br")):
            break
        run.append(sibling)
    text = "".join(each.data if type(each) is Text else "\0" for each in run)
    made: list[Text | Element] = []
    done = 0
    for found in _DELIMITED.finditer(text):
        displayed = found[1] or found[2] or found[3]
        if tex := displayed or found[5] or found[6]:
            made += _lines(text[done : found.start()])
            made.append(_element(tex.replace("\0", "\n"), bool(displayed)))
            done = found.end()
    for each in run[1:]:
        each.extract()
    node.replace_with(*made, *_lines(text[done:]))
    return bool(made)


def _lines(text: str) -> list[Text | Element]:
    return [each for line in text.split("\0") for each in (Element("br"), Text(line))][1:]


def _remove_drawn(script: Element) -> None:
    """MathJax 2 puts a preview and the drawn formula before the script that has its source."""
    while before := script.previous_sibling:
        if type(before) is not Element or not (before.attr("class") or "").startswith(
            ("MathJax", "mjx-chtml")
        ):
            return
        before.extract()


def _formula(node: Element, is_typeset: bool) -> tuple[str, bool] | None:
    """Its TeX, or MISSING, and whether it is displayed. None, if it is no formula after all."""
    tag, names = node.tag, node.attr("class") or ""
    is_displayed = bool(_DISPLAYED.search(names)) or node.attr("display") in ("block", "true")
    if node.matches(_MATH):
        return _of_mathml(node)
    if (tex := next(filter(None, map(node.attr, _SOURCES)), None)) and not node.select_one(
        _NO_DRAWING
    ):
        return tex, is_displayed or tag == "div"
    if tag == "object":
        return (tex, is_displayed) if (tex := node.text.strip()) and len(node) == 1 else None
    if tag == "img":
        is_named = not set(names.split()).isdisjoint(_HOLDERS)
        tex = _of_picture(node, is_named=is_named)
        return (tex or MISSING, is_displayed) if tex or is_named else None
    if tag in ("mjx-container", "epub:switch") or not set(names.split()).isdisjoint(_DRAWN):
        if len(maths := node.select(_MATH)) == 1:
            tex, is_block = _of_mathml(maths[0])
            return tex, is_displayed or is_block
        text = node.text.strip()
        if tag == "epub:switch" or maths or node.select_one(_NO_DRAWING) or _OPENS.search(text):
            return None
        if not node.select_one("*"):  # it has not been drawn yet
            return (text, is_displayed) if _LIKE_TEX.search(text) else None
        picture = node.select_one("img")
        return (picture and _of_picture(picture, is_named=True)) or MISSING, is_displayed
    return _of_holder(node, names.split(), is_displayed or tag == "div", is_typeset)


def _of_holder(
    node: Element, names: list[str], is_displayed: bool, is_typeset: bool
) -> tuple[str, bool] | None:
    text, children = node.text.strip(), [child for child in node if type(child) is Element]
    if not children:
        is_bare = node.tag in ("d-math", "tex-math") or not set(names).isdisjoint(_BARE_TEX)
        is_pandocs = "math" in names and ("inline" in names or "display" in names)
        if (
            is_bare
            or (is_pandocs and (is_typeset or _LIKE_TEX.search(text)))
            or _WHOLE.fullmatch(text)
        ):
            return None if len(_OPENS.findall(text)) > 1 and not is_bare else (text, is_displayed)
        return None
    drawings = node.select("img,svg,object")
    if len(drawings) == 1 and not any(map(str.isalpha, text)) and not node.select_one(FORMULA):
        tex = _of_picture(drawings[0], is_named=True)
        drawings[0].replace_with(_element(tex or MISSING, is_displayed))
    return None


def _of_picture(picture: Element, *, is_named: bool) -> str | None:
    if found := _TEX_IN_URL.search(picture.attr("src") or ""):
        tex = unquote_plus(found[1]) if found[1] else unquote(found[2]).replace("&space;", " ")
        return _URL_OPTIONS.sub("", tex.replace("&plus;", "+"))
    alt = (picture.attr("alt") or "").strip()
    is_tex = is_named or _WHOLE.fullmatch(alt) or alt.startswith("\\begin{")
    is_tex = is_tex or bool(_SURELY_TEX.search(alt) and not _IN_WORDS.search(alt))
    if is_tex and alt:
        return MISSING if _NO_TEX.fullmatch(alt) else alt
    return None


def _of_mathml(math: Element) -> tuple[str, bool]:
    is_displayed = math.attr("display") == "block" or math.attr("mode") == "display"
    for note in math.select(r"annotation,m\:annotation,mml\:annotation"):
        is_of_all = note.parent and len(note.parent.text.strip()) == len(math.text.strip())
        is_tex = (note.attr("encoding") or "").lower().endswith("tex")
        if is_tex and is_of_all and note.text.strip():
            return note.text, is_displayed
    alt = math.attr("alttext") or ""  # a book's is often the formula in words
    if tex := math.attr("data-latex") or (alt if _LIKE_TEX.search(alt) else ""):
        return tex, is_displayed
    try:
        return latex_of(math), is_displayed
    except UnknownMarkupError:
        return MISSING, is_displayed


def _element(tex: str, is_displayed: bool) -> Element:
    tex = " ".join(_COMMENT.sub(lambda found: found[1] or "", tex).split())
    if whole := _WHOLE.fullmatch(tex):
        tex, is_displayed = whole[whole.lastindex or 0].strip(), (whole.lastindex or 0) < 3
    if styled := _STYLED.fullmatch(tex):
        tex = styled[1].strip()
    if tex.endswith("\\") and not tex.endswith("\\\\"):  # a space, which would escape the $
        tex = tex[:-1]
    sign = "" if tex in ("", MISSING) else "$$" if is_displayed else "$"
    return Element(FORMULA, {"display": ""} if is_displayed else {}, [Text(sign + tex + sign)])
