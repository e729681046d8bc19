"""A page's bytes as a tree."""

import re
from contextlib import suppress

import orjson
import turbohtml
from turbohtml import Document

from tokenkiln.records.rows import BadRow

MAX_PAGE_BYTES = 16 * 2**20
MAX_TAGS = 200_000
_SELF_CLOSED = re.compile(rb"<(?!br\b)([A-Za-z][\w:]*+)([^<>]*)/>")
_LINK_TAG = re.compile(rb"<(/?)[aA][\s>]")
_META_CHARSET = re.compile(rb"""(?i)<meta\s[^<>]*?charset\s*=\s*["']?([\w-]+)""")
_SERVERS_DEFAULTS = ("iso-8859-1", "iso8859-1", "latin1", "latin-1", "us-ascii", "windows-1252")
_ARTICLE_BODY = re.compile(r'"articleBody"\s*+:\s*+("(?:[^"\\]++|\\.)*+")')


def parse_page(html: bytes | str, charset: str | None = None) -> Document:
    """What isn't UTF-8 is decoded by `charset`, or else by its meta tag, or else by its bytes."""
    if len(html) > MAX_PAGE_BYTES:
        raise page_too_large()
    may_have_too_many = len(html) > 3 * MAX_TAGS  # the shortest tag is <a>
    if (
        may_have_too_many
        and (html.count("<") if isinstance(html, str) else html.count(b"<")) > MAX_TAGS
    ):
        raise BadRow(f"the page has over {MAX_TAGS:,} tags; split it")
    if isinstance(html, bytes) and b"<?xml" in html[:10]:
        html = with_end_tags(html)
    if isinstance(html, bytes) and not html.isascii():
        text = html.decode("utf-8-sig", "replace")
        # No other encoding is nearly all UTF-8 by chance. A page may be cut, or hold a stray byte.
        invalid = "\ufffd" in text and text.count("\ufffd") - html.count("\ufffd".encode())
        if not invalid or 5 * invalid <= len(text) - len(text.encode("ascii", "ignore")):
            html = text
        elif charset and _is_overruled(charset.lower(), html):
            charset = None
    try:
        return turbohtml.parse(
            html,
            encoding=charset,
            detect_encoding=True,
            positions=False,
            allow_declarative_shadow_roots=False,
        )
    except LookupError:  # a charset that doesn't exist
        return parse_page(html)


def _is_overruled(charset: str, html: bytes) -> bool:
    """Of a page that isn't UTF-8. Servers say Latin-1 by default, whatever a page is in."""
    if charset in _SERVERS_DEFAULTS:
        return bool((meta := _META_CHARSET.search(html)) and not meta[1].lower().startswith(b"utf"))
    return charset in ("utf-8", "utf8")


def without_open_links(html: bytes) -> bytes:
    """A link that is never closed would hold all up to the next one. It is renamed to no link."""
    if 0 < html.count(b"</a>") == html.count(b"<a "):  # which is quicker to see
        return html
    tags, mended = list(_LINK_TAG.finditer(html)), bytearray(html)
    for tag, following in zip(tags, [*tags[1:], None], strict=False):
        if not tag[1] and not (following and following[1]):
            mended[tag.start() + 1] = ord("x")
    return bytes(mended)


def with_end_tags(xhtml: bytes) -> bytes:
    """HTML's parser would take <script/> or <title/> for one that never ends."""
    return _SELF_CLOSED.sub(rb"<\1\2></\1>", xhtml)


def page_too_large() -> BadRow:
    return BadRow(f"the page is larger than {MAX_PAGE_BYTES:,} bytes; split it")


def described_article(document: Document) -> str:
    """The markup of an article that only a script would show, from schema.org's `articleBody`."""
    for script in document.select("script"):
        is_data = script.attr("type") == "application/ld+json"
        if is_data and (found := _ARTICLE_BODY.search(script.text)):
            with suppress(orjson.JSONDecodeError):
                return re.sub(r"\n+", "<p>", orjson.loads(found[1]))
    return ""
