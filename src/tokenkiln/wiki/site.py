"""What a dump's header says about its wiki."""

import html
import re
from dataclasses import dataclass
from urllib.parse import quote

_HIDDEN_NAMESPACE = re.compile(r"""<namespace\s[^<>]*key=["'](?:6|14)["'][^<>]*>([^<]+)<""")


@dataclass(frozen=True)
class Site:
    language: str | None = None
    article_prefix: str | None = None
    hidden_namespaces: tuple[str, ...] = ()
    """The local names of File and Category, whose links show nothing in the text."""

    @classmethod
    def of_header(cls, header: str) -> "Site":
        base = _first(r"<base>([^<]+)<", header)
        language = (
            _first(r"""xml:lang=["']([A-Za-z]+)""", header)
            or _first(r"<dbname>([a-z]{2,3})wik", header)
            or _first(r"<base>\w+://([a-z]{2,3})\.wik", header)
        )
        names = (html.unescape(name).strip() for name in _HIDDEN_NAMESPACE.findall(header))
        return cls(language and language.lower(), base and _prefix(base), tuple(names))

    def or_wikipedia(self, code: str) -> "Site":
        """What the header left out, from the Wikipedia's code."""
        prefix = self.article_prefix or f"https://{code}.wikipedia.org/wiki/"
        return Site(self.language or code.partition("-")[0], prefix, self.hidden_namespaces)

    def url_of(self, title: str) -> str | None:
        path = quote(title.replace(" ", "_"), safe=";:@$!*(),/~")
        return self.article_prefix and self.article_prefix + path


def _first(pattern: str, header: str) -> str | None:
    found = re.search(pattern, header)
    return html.unescape(found[1]).strip() if found else None


def _prefix(main_page: str) -> str:
    found = re.match(r".*?(/wiki/|[?&]title=)|.*/", main_page)
    return found[0] if found else main_page
