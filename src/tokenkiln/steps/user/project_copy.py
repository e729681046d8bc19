"""What a function reads, copied to a worker that has no sight of the flow's disk.

Which files those are is known only as it runs. So the worker compares each read with what the
flow's machine has at that path, and asks for what it hasn't been told. It commits a result only if
every read was the same.
"""

import builtins
import io
import os
import shutil
import sys
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import chdir, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tokenkiln.base.errors import TokenkilnError
from tokenkiln.base.home import home
from tokenkiln.steps.user.file_reads import FOLDER_SIZE, Reads
from tokenkiln.store.files import FileRef, digest_json
from tokenkiln.store.stages import Facts
from tokenkiln.store.uploads import NotOnWorker, Uploads

Read = tuple[str, str]
"""`files` for a path's content or `sizes` for its size, as an entry lists them, and the path."""
_PRIVATE = ("/etc/", "/run/", "/var/run/")
_MOST_LISTED_BYTES = 2**28
_real_open = io.open
_running: list["CopyReads"] = []


@dataclass
class Contents:
    """By absolute path on the flow's machine."""

    states: dict[Read, Any] = field(default_factory=dict)
    files: dict[str, FileRef | None] = field(default_factory=dict)
    """None is a private file in a listed folder: only its name is sent."""
    folders: set[str] = field(default_factory=set)
    programs: set[str] = field(default_factory=set)

    def __or__(self, other: "Contents") -> "Contents":
        files = self.files | {p: f or self.files.get(p) for p, f in other.files.items()}
        folders, programs = self.folders | other.folders, self.programs | other.programs
        return Contents(self.states | other.states, files, folders, programs)


def upload_reads(
    uploads: Uploads, reads: Iterable[Read], root: Path, named: Sequence[str] = ()
) -> Contents:
    """Hidden and system files may hold credentials, so they are sent only if they are `named`."""
    seen, contents, paths = Reads(), Contents(), set(named)
    for kind, path in (*reads, *(("files", path) for path in named)):
        seen.note(path, only_size=kind == "sizes")
        if os.path.isdir(path):
            contents.folders.add(path)
        else:
            paths.add(path)
        if os.path.isdir(path) and kind == "files":
            entries = [os.path.join(path, name) for name in os.listdir(path)]
            inside = list(filter(os.path.isfile, entries))
            contents.folders.update(filter(os.path.isdir, entries))
            if sum(map(os.path.getsize, inside)) <= _MOST_LISTED_BYTES:
                contents.files |= dict.fromkeys(inside)
                paths.update(inside)
    sent = [p for p in sorted(paths) if os.path.isfile(p) and (p in named or _is_public(p, root))]
    for path in paths:
        seen.note(path, only_size=True)
    if sent:
        files = {str(at): uploads.workspace.file(Path(path)) for at, path in enumerate(sent)}
        copies = uploads.copies(files)
        contents.files |= {path: copies[str(at)] for at, path in enumerate(sent)}
    contents.programs = {path for path in sent if os.access(path, os.X_OK)}
    contents.states = {("files", path): digest for path, digest in seen.digests.items()}
    contents.states |= {("sizes", path): size for path, size in seen.sizes.items()}
    for path, file in contents.files.items():
        if file:
            contents.states |= {("files", path): file.digest, ("sizes", path): file.size}
    return contents


def _is_public(path: str, root: Path) -> bool:
    parts = Path(os.path.relpath(path, root)).parts
    return not (path.startswith(_PRIVATE) or any(p.startswith(".") and p != ".." for p in parts))


@dataclass(frozen=True)
class ProjectCopy:
    """Its paths are the flow's. On a worker, each lies under one prefix."""

    owner: str
    mirror: Path
    contents: Contents
    root: str
    folder: str
    """The working one."""
    user_home: str | None
    """Only for code that asks for it: libraries should keep their caches in the worker's."""
    modules: frozenset[str]
    """The names in `root` that an import may mean."""
    named: dict[str, bool]
    """Files that C code may open unseen, and whether by an absolute path, so not in the copy."""

    def holds(self, listed: Facts) -> bool:
        """Whether an entry's reads are known to be as on the flow's machine."""
        return all(
            self.contents.states.get((kind, self.absolute(path)), ...) == state
            for kind in ("files", "sizes")
            for path, state in listed.get(kind, {}).items()
        ) and (listed.get("root", self.root) == self.root)

    def absolute(self, path: str) -> str:
        return os.path.normpath(os.path.join(self.folder, path))

    def unpack(self) -> str:
        """Returns the prefix. It is in the mirror, whose limit bounds the copies too."""
        contents = self.contents
        digests = [[ascii(path), file and file.digest] for path, file in contents.files.items()]
        key = digest_json([digests, sorted(map(ascii, contents.folders))])
        prefix = os.path.realpath(f"{self.mirror}/cache/project/{key}")
        for folder in filter(None, (self.root, self.folder, self.user_home, *contents.folders)):
            os.makedirs(prefix + folder, exist_ok=True)
        for path, file in contents.files.items():
            if not (target := Path(prefix + path)).exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                draft = Path(f"{prefix}.{uuid.uuid4().hex}")
                draft.touch(0o777 if path in contents.programs else 0o666)
                if file:
                    shutil.copyfile(file.path, draft)
                draft.rename(target)
        return prefix


@dataclass(kw_only=True)
class CopyReads(Reads):
    copy: ProjectCopy
    prefix: str
    opened: set[str] = field(default_factory=set)
    """The files that Python opened in the copy."""

    def located(self, path: str) -> str:
        """What a library asks of the copy counts too: it may do without a file that is missing."""
        if self.is_noting:
            return path
        if os.path.isabs(path) and self._has(os.path.normpath(path)):
            path = self.prefix + path
        if os.path.abspath(path).startswith(self.prefix):
            self.note(path, only_size=True)
        return path

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> None:
        """As the last finder, it hears of each module that wasn't found."""
        name = name.rpartition(".")[2]
        for folder in sys.path if path is None else path:
            may_have = folder != self.prefix + self.copy.root or name in self.copy.modules
            if folder.startswith(self.prefix) and may_have:
                for suffix in ("", ".py", "/__init__.py"):
                    self.note(f"{folder}/{name}{suffix}", only_size=True)

    def listed(self, root: Path) -> Facts:
        """As the flow's machine would have listed them."""
        listed = super().listed(Path(self.copy.root))
        for kind in listed.keys() - {"root"}:
            listed[kind] = {p.removeprefix(self.prefix): state for p, state in listed[kind].items()}
        return listed

    def are_unchanged(self) -> bool:
        return True  # other contents have another prefix

    @contextmanager
    def in_the_copy(self, title: str) -> Iterator[None]:
        before = dict(os.environ)
        if self.copy.user_home:
            os.environ.update(TOKENKILN_HOME=str(home()), HOME=self.prefix + self.copy.user_home)
        _running.append(self)
        sys.meta_path.append(self)
        vars(builtins)["open"] = vars(io)["open"] = _open
        try:
            with chdir(self.prefix + self.copy.folder):
                try:
                    yield
                except TokenkilnError:
                    self._check(title)
                    raise NotOnWorker(f"{title} failed on a worker.") from None
                for path, is_absolute in self.copy.named.items():
                    self.note(
                        path if is_absolute and path not in self.opened else self.prefix + path
                    )
                self._check(title)
        finally:
            vars(builtins)["open"] = vars(io)["open"] = _real_open
            sys.meta_path.remove(self)
            _running.remove(self)
            os.environ.clear()
            os.environ.update(before)

    def _has(self, path: str) -> bool:
        return path in self.copy.contents.folders or bool(self.copy.contents.files.get(path))

    def _check(self, title: str) -> None:
        listed, known, differing = super().listed(Path()), self.copy.contents.states, set[Read]()
        for kind in listed.keys() - {"root"}:
            for path, state in listed[kind].items():
                is_in_copy = os.path.abspath(path).startswith(self.prefix)
                read = (kind, self.copy.absolute(path.removeprefix(self.prefix)))
                if known.get(read, ...) != state and not (is_in_copy and state == FOLDER_SIZE):
                    differing.add(read)
        if differing:
            lack = NotOnWorker(f"{title} reads {min(differing)[1]}, which a worker doesn't have.")
            lack.owner, lack.wanted = self.copy.owner, frozenset(differing - known.keys())
            raise lack


def _open(file: Any, mode: str = "r", *arguments: Any, **options: Any) -> Any:
    """Leads an absolute path of the flow's machine to its copy."""
    if _running and not isinstance(file, int) and set(mode) <= set("rbt"):
        reads = _running[-1]
        path = os.path.abspath(os.fsdecode(file)).removeprefix(reads.prefix)
        if not reads.is_noting and reads.copy.contents.files.get(path):
            reads.opened.add(path)
            file = reads.prefix + path
    return _real_open(file, mode, *arguments, **options)
