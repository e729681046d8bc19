"""What an element's tag and names say of its purpose. Class names are English in any language."""

import re
from functools import lru_cache

_NAMED = {
    "menu": r"nav|menu|breadcr|\bpagina|\bpager|toolbar|\bskip|dropdown|\btabs?\b|\btoc\b",
    "footer": r"foot(?!n)|copyright|colophon|contentinfo|legal|disclaim|disclos|\bfuss",
    "header": r"header|masthead|banner|\btop ?bar|\bhead\b|\bkopf",
    "side": r"side ?bar|aside|\bside\b|widget|complementary|\brail\b|secondary|seitenleiste",
    "comments": r"[ck]omm?ent(?!ary)|disqus|\brespond\b|\brepl(y|ies)|discussion",
    "related": r"relat|recomm|popular|trending|\bmore\b|similar|teaser|latest|recent|\bnext\b"
    r"|\bprev(ious)?\b|outbrain|taboola|\balso\b|upsell|\bmost\b|verwandt",
    "social": r"\bshar(e|ing)|social|follow|facebook|\blikes?\b|\bprint\b",
    "advert": r"\bads?\b|advert|sponsor|promo|\bcta\b|werbung|anzeige|affiliate",
    "form": r"newsletter|subscri|sign ?(up|in)|log ?in|regist|\bform\b|search|paywall|contact",
    "overlay": r"cookie|consent|gdpr|modal|pop ?up|dialog|overlay|drawer|tooltip|alert|notice",
    "byline": r"author|autor\b|byline|\bbio\b|\bmeta|\bdate|\btime|publish|posted|profile|avatar",
    "tags": r"\btags?\b|categor|topics|keywords|\blabel|badge",
    "caption": r"caption|credit|figure|\bimage|\bimg\b|photo|gallery|video|\bbild",
    "unseen": r"hidden|\bhide\b|\bsr only|screen ?reader|invisible|\bd none|noprint|no ?content",
    "body": r"(article|entry|post|story|blog|news|page|main|text|body) ?(body|content|text)"
    r"|rich ?text|\bprose\b|markdown|wysiwyg|\brte\b|parser output",
    "article": r"article|artikel|\bentry|\bpost\b|story|hentry|beitrag",
    "content": r"content|\bmain\b|primary|inhalt",
    "text": r"text\b|\bbody\b|paragraph|\bcopy\b|descri|message",
    "lead": r"intro|\blead\b|summary|excerpt|standfirst|sub ?title|abstract|\bdec?k\b|\bhero",
    "title": r"title|headline|heading",
    "card": r"\bcards?\b|\bitems?\b|\btile|\bgrid|\blist|slide|carousel|swiper",
    "product": r"product|price|\bspec|feature|\bfaq|accordion",
    "review": r"review|rating|testimonial|signature",
    "button": r"\bbtn|button|filter|facet|\bsort|action",
    "notes": r"footnote|referenc|citation|biblio|\bsources?\b",
    "quote": r"quote|tweet|twitter|instagram|embed",
}
_TAGGED = {
    "nav": "nav menu",
    "footer_tag": "footer address",
    "header_tag": "header",
    "aside": "aside",
    "main": "main",
    "article_tag": "article",
    "form_tag": "form fieldset dialog",
    "figure": "figure figcaption",
    "list": "ul ol dl",
    "table": "table",
    "blockquote": "blockquote",
    "control": "button label summary",
    "noscript": "noscript",
}
HINTS = (*_NAMED, *_TAGGED, "hidden")
NAMED_HINTS = len(_NAMED)
"""The first of HINTS come from names, the others from tags and attributes."""
HIDDEN = 1 << HINTS.index("hidden")
TAG_HINTS = {tag: 1 << HINTS.index(hint) for hint, tags in _TAGGED.items() for tag in tags.split()}

# The engine skips quickly past a choice that begins with a letter, so a \b moves behind it.
_PATTERNS = [re.compile(re.sub(r"\\b(\w)", r"\1(?<!\\w\1)", each)) for each in _NAMED.values()]
_ANY = re.compile("|".join(pattern.pattern for pattern in _PATTERNS))
_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_ENDS_A_PAIR = re.compile(r" (?:body|content|text|bar|up|in|only|none|reader|output|title)\b")
_PAIRS = re.compile(rf"\b[a-z]+{_ENDS_A_PAIR.pattern}")
# States and utility classes, which mention a purpose without having it.
_SAYS_NOTHING = re.compile(
    r"(has|no|with|is|tag|category|format|status|bg|font|items|justify)-"
    r"|text-(?!content|body|block)|overflow"
)
_LONGEST_NAMES = 300


def named_hints(names: str) -> int:
    """A bit for each of HINTS that a class, an id or a role suggests."""
    hints = 0
    for name in names[:_LONGEST_NAMES].split():
        hints |= _of_name(name)
    return hints


@lru_cache(maxsize=2**15)
def _of_name(name: str) -> int:
    if _SAYS_NOTHING.match(name) or ":" in name or "[" in name:
        return 0
    return _of_words(" ".join(_WORDS.findall(name)).lower())


@lru_cache(maxsize=2**15)
def _of_words(words: str) -> int:
    """Many names differ only in their numbers."""
    hints = 0
    for word in words.split():
        hints |= _of_word(word)
    if _ENDS_A_PAIR.search(words):
        for pair in _PAIRS.findall(words):
            hints |= _of_word(pair)
    return hints


@lru_cache(maxsize=2**15)
def _of_word(word: str) -> int:
    if not _ANY.search(word):
        return 0
    return sum(1 << bit for bit, pattern in enumerate(_PATTERNS) if pattern.search(word))
