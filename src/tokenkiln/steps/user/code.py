"""A user's function as a job holds it: what stands for it in a cache key, and what it needs."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from tokenkiln.steps.user.file_reads import Reads, first_change
from tokenkiln.steps.user.function_sources import (
    is_installed,
    strings_in,
)
from tokenkiln.steps.user.project_copy import ProjectCopy, Read, upload_reads
from tokenkiln.store.files import UNKEYED, FileRef, digest_json, hash_file
from tokenkiln.store.stages import Facts
from tokenkiln.store.uploads import HasLocalFiles, Uploads

_HOME = {"expanduser", "home", "HOME"}


class Source(NamedTuple):
    """Not a FileRef, which would reach a worker without its folder."""

    path: Path
    digest: str

    @classmethod
    def at(cls, path: Path) -> "Source":
        return cls(path, hash_file(path).digest)


@dataclass(frozen=True)
class Needs:
    """What a function is known to need of a machine before it has seen a row."""

    files: tuple[str, ...] = ()
    """Every path that `files` names."""
    reads: tuple[Read, ...] = ()
    """Those of its import."""
    arguments: tuple[str, ...] = ()
    environment: tuple[tuple[str, str], ...] = ()
    """Each variable that it may name, with its value's digest."""


@dataclass(frozen=True)
class UserFunction(HasLocalFiles):
    name: str
    code: str
    """A digest of the code that it can reach."""
    packages: tuple[tuple[str, str], ...]
    data: tuple[FileRef, ...]
    """What its decorator's `files` names."""
    root: Path = field(metadata=UNKEYED)
    variables: tuple[str, ...] = ()
    """The environment variables that its code may name; in a run, each with its value's digest."""
    sources: tuple[Source, ...] = field(default=(), metadata=UNKEYED)
    """Its module's file first, then those of the user's own modules that it imports."""
    pickled: bytes = field(default=b"", metadata=UNKEYED, repr=False)
    """In place of `sources`, for one that Python code has passed."""
    needs: Needs = field(default=Needs(), metadata=UNKEYED, compare=False)
    is_sent: bool = field(default=False, metadata=UNKEYED, compare=False)
    """To a cluster's worker."""
    copy: ProjectCopy | None = field(default=None, metadata=UNKEYED, compare=False)

    def in_this_environment(self) -> "UserFunction":
        """Call it in the flow's process: the pool and the code itself change a worker's."""
        given = (name for name in self.variables if name in os.environ)
        digests = (f"{name}={digest_json(ascii(os.environ[name]))}" for name in given)
        return replace(self, variables=tuple(digests))

    def called_with(self, arguments: Mapping[str, Any]) -> "UserFunction":
        texts = tuple(value for value in arguments.values() if isinstance(value, str))
        return replace(self, needs=replace(self.needs, arguments=texts))

    def holds(self, listed: Facts) -> bool:
        """Whether what an entry lists as read is still the same."""
        return self.copy.holds(listed) if self.copy else not first_change(listed, self.root)

    def uploaded(self, uploads: Uploads) -> "UserFunction":
        if not uploads.are_needed:
            return replace(self, is_sent=True)
        owner = digest_json(ascii([self.root, self.name, self.code, self.needs]))
        copy = uploads.once(owner, lambda: _first_copy(self, owner, uploads))
        for reads in uploads.wanted[owner][:]:
            more = uploads.once((owner, reads), partial(upload_reads, uploads, reads, self.root))
            copy = replace(copy, contents=copy.contents | more)
        sent = {file.digest: file for file in copy.contents.files.values() if file}
        data = tuple(sent.get(file.digest, file) for file in self.data)
        return replace(self, data=data, is_sent=True, copy=copy)

    def __str__(self) -> str:
        return f"{self.sources[0].path}:{self.name}" if self.sources else self.name


def _first_copy(function: UserFunction, owner: str, uploads: Uploads) -> ProjectCopy:
    """Its modules, `files`, what its import reads, and what its code and arguments name."""
    needs, root, files = function.needs, function.root, [file.path for file in function.sources]
    strings, names = strings_in(files, function.name) if files else (set(), set())
    names |= strings | {name for name in _HOME if name.encode() in function.pickled}
    named = _named_by(strings, files[0].parent if files else root)
    named |= _named_by(needs.arguments, root)
    modules = [str(file) for file in files if not is_installed(file)]
    reads = [*needs.reads, *(("files", path) for path in named)]
    return ProjectCopy(
        owner,
        uploads.workspace.root,
        upload_reads(uploads, reads, root, [*modules, *needs.files]),
        str(root),
        os.getcwd(),
        str(Path.home()) if names & _HOME else None,
        frozenset(name.removesuffix(".py") for name in os.listdir(root)),
        named,
    )


def _named_by(strings: Collection[str], folder: Path) -> dict[str, bool]:
    """Each file that they name, and whether they may do so by an absolute path."""
    (reads := Reads()).note_named(strings, folder)
    absolute = tuple(text for text in strings if re.match(r"/\w", text))
    return {path: path.startswith(absolute) for path in map(os.path.abspath, reads.digests)}
