"""The files that the user's code reads, seen through an audit hook, and whether they still hold.

A key can't hold them, since they are known only afterwards. So an entry lists them with their
digests, and counts as missing once one differs.
"""

import os
import re
import stat
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

from tokenkiln.steps.user.function_sources import is_installed
from tokenkiln.store.files import digest_json, hash_file, stamp
from tokenkiln.store.stages import Facts

FOLDER_SIZE = -1
_SYSTEM = ("/proc/", "/sys/", "/dev/")
_MACHINERY = ("importlib.", "linecache", "tokenize", "tempfile")
_READING = ("open", "os.listdir", "os.scandir", "sqlite3.connect")
_SPAWNING = ("subprocess.Popen", "os.system", "os.posix_spawn", "os.spawn")
_OUR_PACKAGE = str(Path(__file__).parents[1])
_PATH = re.compile(r"[^\0\n\ud800-\udfff]{1,255}")
_CLOCK_TICK_SECONDS, _FILE_CLOCK_LAG_SECONDS = 2, 0.02
_watching: list["Reads"] = []
_digests: dict[str, tuple[str, str]] = {}
_real_stat = os.stat
_UNAUDITED: dict[str, Callable[..., Any]] = {
    "stat": os.stat,
    "lstat": os.lstat,
    "access": os.access,
}
_PATH_MODULES = ("genericpath", "glob", "pathlib", "pathlib._abc", "pathlib._local", "posixpath")


@dataclass
class Reads:
    """They add up for as long as a function stays imported: it may read a list only once."""

    digests: dict[str, str | None] = field(default_factory=dict)
    """By path, as the code wrote it. None is a file that wasn't there."""
    sizes: dict[str, int | None] = field(default_factory=dict)
    """Of the paths that it only asked about, as with `exists` or `getsize`."""
    written: set[str] = field(default_factory=set)
    """A log, a cache or a temporary file of its own is no input. Nor is its own source."""
    spawned_at: float | None = None
    is_noting: bool = False

    def note(self, path: str, *, only_size: bool = False) -> None:
        known: dict[str, Any] = self.sizes if only_size else self.digests
        if self.is_noting or path in known or (whole := os.path.abspath(path)) in self.written:
            return
        self.is_noting = True  # hashing opens it too
        try:
            if self._is_a_childs(whole):
                self.written.add(whole)
            elif not _is_ignored(whole):
                known[path] = _size_of(whole) if only_size else _digest_of(whole)
        finally:
            self.is_noting = False

    def located(self, path: str) -> str:
        """Where to look when the code asks about a path."""
        return path

    def note_named(self, strings: Iterable[str], folder: Path) -> None:
        """The files that these strings name, with a suffix. C code opens them unseen."""
        names = sorted(
            {os.path.expanduser(string) for string in strings if _PATH.fullmatch(string)}
        )
        bases, seen = [str(folder), ""], set[str]()
        for base in bases:  # grows, since a path may be joined from several strings
            for name in names:
                is_folder = os.path.isdir(path := os.path.join(base, name))
                is_file = os.path.splitext(name)[1] and os.path.isfile(path)
                if (is_folder or is_file) and (real := os.path.realpath(path)) not in seen:
                    seen.add(real)
                    (bases.append if is_folder else self.note)(path)

    def listed(self, root: Path) -> Facts:
        files, sizes = (
            {path: value for path, value in known.items() if not self._is_written(path)}
            for known in (self.digests, self.sizes)
        )
        return {"root": str(root), "files": files, "sizes": sizes} if files or sizes else {}

    def are_unchanged(self) -> bool:
        return not first_change(self.listed(Path()), Path())

    def _is_written(self, path: str) -> bool:
        whole = Path(os.path.abspath(path))
        return not self.written.isdisjoint(map(str, (whole, *whole.parents)))

    def _is_a_childs(self, path: str) -> bool:
        """Whether it is a file that has changed since the code last started a program."""
        with suppress(OSError, ValueError):
            if self.spawned_at and stat.S_ISREG((status := _real_stat(path)).st_mode):
                return status.st_ctime >= self.spawned_at - _FILE_CLOCK_LAG_SECONDS
        return False


def first_change(listed: Mapping[str, Any], root: Path) -> str | None:
    """For a function that is now in `root`, which may be a copy of the folder that it was in."""
    for kind, state_of in (("files", _digest_of), ("sizes", _size_of)):
        for path, state in listed.get(kind, {}).items():
            places = [os.path.abspath(path)]
            if os.path.isabs(path) and str(root) != listed["root"]:
                # It may have been written out in full, or built from __file__.
                moved = os.path.normpath(root / os.path.relpath(path, listed["root"]))
                is_inside = Path(path).is_relative_to(listed["root"])
                found = [candidate for candidate in (path, moved) if os.path.exists(candidate)]
                places = [*found, moved] if is_inside or not found else found
            if any(state_of(place) != state for place in places):
                return str(path)
    return None


@contextmanager
def watching(reads: Reads) -> Iterator[None]:
    """In every thread, since the code may start some."""
    stand_ins = _install_hook()
    _watching.append(reads)
    vars(os).update(stand_ins)
    try:
        yield
    finally:
        vars(os).update(_UNAUDITED)
        _watching.remove(reads)


@cache
def _install_hook() -> dict[str, Callable[..., Any]]:
    """Returns a stand-in for each function that the hook wouldn't see."""
    sys.addaudithook(_on_event)
    stand_ins = {name: _noting(real) for name, real in _UNAUDITED.items()}
    sets = (
        os.supports_fd,
        os.supports_dir_fd,
        os.supports_follow_symlinks,
        os.supports_effective_ids,
    )
    for abilities in sets:
        abilities.update(stand_ins[name] for name, real in _UNAUDITED.items() if real in abilities)
    return stand_ins


def _noting(real: Callable[..., Any]) -> Callable[..., Any]:
    def noted(path: Any, *arguments: Any, **options: Any) -> Any:
        frame: Any = sys._getframe(1)
        if "realpath" in frame.f_code.co_name:  # it looks at every folder above the project
            return real(path, *arguments, **options)
        while frame.f_globals.get("__name__") in _PATH_MODULES:
            frame = frame.f_back
        asker = frame.f_code.co_filename  # libraries look into many folders that shape nothing
        is_users = not (asker.startswith(("<frozen", _OUR_PACKAGE)) or is_installed(Path(asker)))
        if _watching and not isinstance(path, int) and not options.get("dir_fd"):
            path = _watching[-1].located(os.fsdecode(path))
            if is_users:
                _watching[-1].note(path, only_size=True)
        return real(path, *arguments, **options)

    return noted


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if not _watching:
        return
    reads = _watching[-1]
    if event in _SPAWNING:
        reads.spawned_at = time.time()
    elif event in ("tempfile.mkstemp", "tempfile.mkdtemp"):
        reads.written.add(os.path.abspath(os.fsdecode(arguments[0])))
    elif event in _READING and not isinstance(arguments[0], int):
        path = os.fsdecode("." if arguments[0] is None else arguments[0])
        caller = sys._getframe(1).f_globals.get("__name__", "")
        if event == "open" and arguments[2] & (os.O_WRONLY | os.O_CREAT | os.O_TRUNC):
            reads.written.add(os.path.abspath(path))
        elif caller.startswith("importlib._") and path.endswith((".py", ".pyc")):
            with suppress(ValueError):
                reads.note(source_from_cache(path) if path.endswith("c") else path)
        elif not caller.startswith(_MACHINERY):
            reads.note(path)


def _size_of(name: str) -> int | None:
    with suppress(OSError, ValueError):
        status = _real_stat(name)
        return FOLDER_SIZE if stat.S_ISDIR(status.st_mode) else status.st_size
    return None


def _is_ignored(path: str) -> bool:
    return path.startswith((*_SYSTEM, _OUR_PACKAGE)) or is_installed(Path(path))


def _digest_of(name: str) -> str | None:
    """Of a file's content, or a folder's names. A file is read again only if its stamp changes."""
    path = Path(name)
    try:
        if path.is_dir():
            return digest_json(sorted(map(ascii, set(os.listdir(path)) - {"__pycache__"})))
        if not path.is_file():
            return None
        before = stamp(path)
        if name in _digests and _digests[name][0] == before:
            return _digests[name][1]
        has_settled = time.time() - path.stat().st_ctime > _CLOCK_TICK_SECONDS
        digest = hash_file(path).digest
    except (OSError, ValueError):
        return None
    if has_settled:
        _digests[name] = before, digest
    return digest
