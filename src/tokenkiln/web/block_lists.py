"""Lists of domains and words, and which URLs they match."""

import re
from array import array
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

import numpy as np
from xxhash import xxh3_64_intdigest

from tokenkiln.base.errors import DataError
from tokenkiln.base.streams import UNDECODABLE, has_undecoded, open_text
from tokenkiln.records.ragged import Array
from tokenkiln.store.files import UNKEYED, FileRef
from tokenkiln.store.stages import Facts, stage

HASHES = "hashes.npy"
_WORD = re.compile(r"[^\W_]+")
_PLAIN_DOMAIN = re.compile(r"(?!www\.)[a-z0-9_-]+(\.[a-z0-9_-]+)*")
_HOSTS_FILE_ADDRESS = re.compile(r"^(0\.0\.0\.0|127\.0\.0\.1|::1?)\s+")
_COMMENT = re.compile(r"(^|\s)#.*")
_LONGEST_URL, _MOST_WORDS, _MOST_FOLDERS = 4096, 8, 16


@dataclass(frozen=True)
class Entries:
    """Those in a recipe, and the files that hold more, one a line."""

    given: Sequence[str]
    files: Sequence[FileRef]
    names: Sequence[str] = field(metadata=UNKEYED)

    def __iter__(self) -> Iterator[tuple[str, str]]:
        """Each with its place."""
        yield from ((entry.strip(), f"entry {n}") for n, entry in enumerate(self.given, 1))
        for file, name in zip(self.files, self.names, strict=True):
            with open_text(file.path, None) as lines:
                for number, line in enumerate(lines, 1):
                    if has_undecoded(line):
                        raise DataError(f"{name}, line {number}: {UNDECODABLE.partition(';')[0]}.")
                    if entry := (_COMMENT.sub("", line) if "#" in line else line).strip():
                        yield entry, f"{name}, line {number}"


@stage("block_list", version=1, libraries=("unicodedata",))
def block_list(out: Path, domains: Entries, words: Entries) -> Facts:
    """Sorted hashes, so that millions of entries take eight bytes each."""
    hashes = array("Q")
    for entry, place in domains:
        if (key := _domain_key(entry)) is None:
            raise DataError(
                f"url_filter's domains, {place}: write one domain, such as example.com."
            )
        hashes.append(xxh3_64_intdigest(key.encode()))
    for entry, place in words:
        if not 0 < len(entry_words := _WORD.findall(entry.casefold())) <= _MOST_WORDS:
            raise DataError(f"url_filter's words, {place}: write 1 to {_MOST_WORDS} words.")
        hashes.append(xxh3_64_intdigest(f" {' '.join(entry_words)}".encode()))
    np.save(out / HASHES, np.sort(np.array(hashes, np.uint64)))
    return {}


def domain_keys(url: str) -> list[str]:
    """Its host and each domain above that, alone and with each start of its path."""
    host, path = _host_and_path(url[:_LONGEST_URL])
    labels, folders = host.split("."), path.split("/")[1 : _MOST_FOLDERS + 1]
    domains = [".".join(labels[at:]) for at in range(max(0, len(labels) - 16), len(labels))]
    return ["/".join([domain, *folders[:n]]) for domain in domains for n in range(len(folders) + 1)]


def word_keys(url: str) -> list[str]:
    """Each short run of its words, after a space."""
    words = _WORD.findall(readable(url))
    runs = (
        words[at : at + n] for n in range(1, _MOST_WORDS + 1) for at in range(len(words) - n + 1)
    )
    return [f" {' '.join(run)}" for run in runs]


def readable(url: str) -> str:
    return unquote(url[:_LONGEST_URL]).casefold()


def holds_any(listed: Array, keys: list[str]) -> bool:
    hashes = np.array([xxh3_64_intdigest(key.encode()) for key in keys], np.uint64)
    return bool((listed.take(listed.searchsorted(hashes), mode="clip") == hashes).any())


@cache
def read_hashes(file: FileRef) -> Array:
    return np.asarray(np.load(file.path, mmap_mode="r"))


def _domain_key(entry: str) -> str | None:
    """People also write *.example.com, a URL, or a line of a hosts file."""
    if _PLAIN_DOMAIN.fullmatch(entry):
        return entry
    bare = _HOSTS_FILE_ADDRESS.sub("", entry).lstrip("|*.").rstrip("^*")
    host, path = _host_and_path(bare)
    if not host or re.search(r"[\s,;*\"']", host):
        return None
    return (host.removeprefix("www.") if host.count(".") > 1 else host) + path


def _host_and_path(url: str) -> tuple[str, str]:
    url = url.strip()
    try:
        parts = urlsplit(url if re.match(r"([A-Za-z][\w+.-]*:)?//", url) else f"//{url}")
    except ValueError:
        return "", ""
    host = (parts.hostname or "").rstrip(".")
    if not host.isascii():
        with suppress(UnicodeError):
            host = host.encode("idna").decode()
    return host, unquote(parts.path).casefold().rstrip("/")
