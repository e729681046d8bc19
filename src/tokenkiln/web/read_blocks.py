"""From a parsed page to its blocks: its metadata, and the passes before the walk."""

from turbohtml import Document, Element

from tokenkiln.web.blocks import Kind, Page
from tokenkiln.web.classes import Classes
from tokenkiln.web.code_blocks import mark_code
from tokenkiln.web.formulas.markup import mark_delimited, mark_formulas, mark_scripts
from tokenkiln.web.hints import HIDDEN, named_hints
from tokenkiln.web.tables import mark_row
from tokenkiln.web.visible import keep_visible
from tokenkiln.web.walker import Walker
from tokenkiln.wiki.marks import MISSING

_SMALL_MENU = 400  # characters
_HEADINGS = frozenset(f"h{level}" for level in range(1, 7))
_NO_TEXT = (
    "script,style,template,textarea,iframe,audio,video,noembed,noframes,datalist,rt,rp,source,link,"
    "meta,title,select>option,svg>path,svg>g,svg>defs,svg>symbol,svg>use"
)
_MENUS = (
    "nav,footer:not(blockquote>*),[role=navigation],[role=contentinfo],[role=menu],[role=dialog],"
    "ul[class*=menu],ul[class*=navbar],header ul,#footer,#header ul,"
    "div:is([class*=cookie-],[id*=cookie-]):is({})".format(
        ",".join(
            f"[{attribute}*=cookie-{word}]"
            for attribute in ("class", "id")
            for word in ("banner", "notice", "consent", "law")
        )
    )
)
_POSTS = ("hentry", "entry-content")


def read_blocks(document: Document, *, with_menus: bool = False) -> Page:
    """Takes the tree apart as it goes."""
    title, root = document.select_one("title"), document.select_one("html")
    about = document.select_one('meta[name=description],meta[property="og:description"]')
    page = Page(title.text if title else "", (about and about.attr("content")) or "")
    page.language = ((root and root.attr("lang")) or "").partition("-")[0].lower() or None
    page.is_article = any(map(_says_article, document.select("meta")))
    if not (body := document.select_one("body")):
        return page
    has_scripts, is_typeset = mark_scripts(document)
    body.remove(_NO_TEXT)
    text = body.text
    if not with_menus:
        _remove_menus(body, len(text))
    classes = Classes(body)
    page.is_post = classes.has(_POSTS) or bool(body.select_one("[itemprop=articleBody]"))
    has_formulas = mark_formulas(body, classes, is_typeset=is_typeset) or has_scripts
    folded = keep_visible(body, classes)
    mark_code(body, classes)
    has_formulas |= mark_delimited(body, text, is_typeset=is_typeset)
    walker = Walker(page, _attribute_hints(body, folded))
    walker.walk(body, Kind.OTHER, 0)
    walker.end_block(Kind.OTHER)
    page.boxes.append((0, len(page.blocks), 0, 0))
    if has_formulas:
        for block in page.blocks:
            block.is_exact |= "$" in block.text or MISSING in block.text
    return page


def _remove_menus(body: Element, characters: int) -> None:
    """Menus are half of a page's elements, so it pays to spare the model the plainest ones."""
    # An element that was never closed holds the rest of the page.
    most = max(characters // 2, _SMALL_MENU)
    for node in body.select(_MENUS):
        if not node.closest("body") or node.select_one("h1,main,article"):
            continue
        if (node.tag != "ul" or node.select_one("a")) and len(node.text) < most:
            node.extract()


def _says_article(meta: Element) -> bool:
    name = meta.attr("property")
    return name == "article:published_time" or (
        name == "og:type" and meta.attr("content") == "article"
    )


def _attribute_hints(body: Element, folded: list[Element]) -> dict[Element, int]:
    """Few elements have any of these, so they are looked up for all at once."""
    hints = dict.fromkeys([*folded, *body.select("[aria-hidden=true]:not(svg)")], HIDDEN)
    for attribute in ("id", "role", "itemprop"):
        for node in body.select(f"[{attribute}]"):
            names = node.attr(attribute) or ""
            if names == "row" and attribute == "role":
                mark_row(node)
            # A heading's id, or a long one, spells the words of a heading.
            if len(names) < 30 and (hinted := named_hints(names)) and node.tag not in _HEADINGS:
                hints[node] = hints.get(node, 0) | hinted
    return hints
