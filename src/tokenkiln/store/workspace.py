"""The workspace: cache entries on disk, which are the truth about what has been built."""

import os
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import orjson

from tokenkiln.base.errors import DataError
from tokenkiln.store.files import (
    FileRef,
    digest_bytes,
    digest_json,
    files_under,
    hash_file,
    read_json,
    remove,
    stamp,
    stamp_of,
    write_json,
)
from tokenkiln.store.locks import is_held, locked
from tokenkiln.store.stages import Facts, Job

RECORD = ".entry.json"
_CLOCK_TICK_SECONDS = 2  # the coarsest timestamps of common file systems
_WRITEBACK_SECONDS = 300
own_runs: ContextVar[tuple[str, ...]] = ContextVar("own_runs", default=())
"""The markers of the run that is asking, and of those that enclose it."""


@dataclass(frozen=True, slots=True)
class Entry:
    """A job's result. Its digest is of its content, so an equal result rebuilds nothing more."""

    path: Path
    digest: str
    facts: Facts
    checksums: dict[str, tuple[int, str]]

    def cache_identity(self) -> str:
        return self.digest

    def __reduce__(self) -> tuple[Any, ...]:
        """Sent as JSON, whose parser shares equal keys: a flow holds an entry for every shard."""
        return _received, (self.path, self.digest, orjson.dumps([self.facts, self.checksums]))

    def file(self, name: str) -> FileRef:
        return FileRef(self.path / name, *self.checksums[name])

    def files(self) -> dict[str, FileRef]:
        return {name: self.file(name) for name in self.checksums}

    @property
    def size(self) -> int:
        return sum(size for size, _ in self.checksums.values())


@dataclass(frozen=True)
class Workspace:
    """Safe to share among processes, and among machines whose file system has flock."""

    root: Path

    @cached_property
    def sweep_lock(self) -> Path:
        """Makes marking an entry as used, and removing an unused one, exclude each other."""
        return self.root / "sweep.lock"

    @contextmanager
    def in_use(self, output: str) -> Iterator[None]:
        """Until the block ends, `cache gc` spares every entry that is used after it begins."""
        marker = self.root / "runs" / uuid.uuid4().hex
        with locked(marker):
            marker.write_bytes(os.fsencode(output))  # where a kill may leave a draft
            token = own_runs.set((*own_runs.get(), marker.name))
            try:
                yield
            finally:
                own_runs.reset(token)

    @property
    def address(self) -> str:
        """What --workspace calls it."""
        return str(self.root)

    def has_other_runs(self) -> bool:
        markers = (self.root / "runs").glob("*")
        return any(each.name not in own_runs.get() and is_held(each) for each in markers)

    def hollow(self, jobs: Sequence[Job]) -> None:
        """Remove these entries' files but not their records, unless another run may read them."""
        for job in jobs:
            path = self.entry_path(job)
            if not (record := read_json(path / RECORD)) or record.get("hollow"):
                continue
            with locked(self.root / "locks" / job.key):
                with locked(self.sweep_lock):  # a run that begins after this finds it hollow
                    if self.has_other_runs():
                        return
                    write_json(path / RECORD, record | {"hollow": True})
                for name in record["checksums"]:
                    remove(path / name)

    def entry_path(self, job: Job) -> Path:
        return self.root.joinpath("cache", job.name, job.key)

    def lookup(self, job: Job) -> Entry | None:
        """The job's entry, if it is there and undamaged."""
        path = self.entry_path(job)
        if not (record := read_json(path / RECORD)):
            return None
        try:
            entry = entry_at(path, record["facts"], record["checksums"])
            if entry.digest != record["digest"] or record["key"] != job.key:
                return None
            if not job.holds(entry.facts):
                return None
            if record.get("hollow"):
                if not job.may_be_hollow:
                    return None
            elif not _still_checked(entry, record):
                if any(hash_file(file.path) != file for file in entry.files().values()):
                    return None
                write_json(path / RECORD, record | _check_of(entry))
            with locked(self.sweep_lock, shared=True):
                os.utime(path)  # the time of last use
        except (OSError, LookupError, TypeError, ValueError, AttributeError):
            return None
        return entry

    def build(self, job: Job) -> Entry:
        """The job's entry: found, or else built in a staging folder and renamed into place."""
        job.check_key()
        with locked(self.root.joinpath("locks", job.key)):
            if found := self.lookup(job):
                return found
            draft = self.root.joinpath("staging", job.key)
            try:
                draft.mkdir(parents=True)
            except FileExistsError:  # a killed run's
                remove(draft)
                draft.mkdir()
            try:
                facts = orjson.loads(orjson.dumps(job.run(draft)))  # as a later lookup sees them
                files = {name: hash_file(file) for name, file in files_under(draft).items()}
                checksums = {name: (file.size, file.digest) for name, file in files.items()}
                entry = entry_at(draft, facts, checksums)
                record = {"key": job.key, "digest": entry.digest, "inputs": job.inputs}
                return self._commit(job, entry, record | {"facts": facts, "checksums": checksums})
            finally:
                if os.path.lexists(str(draft)):
                    remove(draft)

    def _commit(self, job: Job, draft: Entry, record: dict[str, Any]) -> Entry:
        path = self.entry_path(job)
        content = orjson.dumps(record | _check_of(draft), option=orjson.OPT_INDENT_2)
        (draft.path / RECORD).write_bytes(content)
        try:
            os.rename(draft.path, path)
        except OSError:  # it is the stage's first, or a damaged one is in the way
            remove(path)
            path.parent.mkdir(parents=True, exist_ok=True)
            os.rename(draft.path, path)
        return replace(draft, path=path)

    def mark_used(self, names: Sequence[str]) -> str:
        """Entries and notes, from the root. The digest differs once a file of one has changed."""
        stamps = []
        with locked(self.sweep_lock, shared=True):
            for path in (f"{self.root}/{name}" for name in names):
                try:
                    os.utime(path)
                    stamps += sorted(_stamps_under(path))
                except OSError:
                    stamps.append(path)
        return digest_json(stamps)

    def file(self, path: Path) -> FileRef:
        """A file's digest, read again unless its size, mtime, ctime and inode are all unchanged."""
        path = path.absolute()
        memo_path = self.root / "digests" / digest_bytes(os.fsencode(path))
        memo, before = read_json(memo_path), stamp(path)
        status = path.stat()
        if memo.get("stamp") == before and memo.get("seal") == _seal(before, memo.get("digest")):
            return FileRef(path, status.st_size, memo["digest"])
        # A second write within one tick of the file system's clock would leave the same stamp.
        has_settled = time.time() - status.st_ctime > _CLOCK_TICK_SECONDS
        file = hash_file(path)
        if stamp(path) != before:
            raise changed_while_reading(path)
        if has_settled:
            memo = {"stamp": before, "digest": file.digest, "seal": _seal(before, file.digest)}
            write_json(memo_path, memo)
        return file

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A temporary folder. Like an entry's draft, it is in use while its name's lock is held."""
        name = f"scratch-{uuid.uuid4().hex}"
        with locked(self.root / "locks" / name):
            folder = Path(str(self.root), "staging", name)  # always on this machine alone
            folder.mkdir(parents=True)
            try:
                yield folder
            finally:
                remove(folder)


def changed_while_reading(path: Path | str) -> DataError:
    return DataError(f"{path} changed during the run. Run again when nothing is writing to it.")


def _seal(file_stamp: str, digest: object) -> str:
    return digest_json([file_stamp, digest])


def entry_at(path: Path, facts: Facts, checksums: dict[str, Any]) -> Entry:
    pairs = {name: (size, digest) for name, (size, digest) in checksums.items()}
    return Entry(path, digest_json([facts, pairs]), facts, pairs)


def _received(path: Path, digest: str, content: bytes) -> Entry:
    facts, checksums = orjson.loads(content)
    return Entry(path, digest, facts, {name: tuple(pair) for name, pair in checksums.items()})


def _stamps_under(path: str) -> Iterator[str]:
    try:
        with os.scandir(path) as found:
            for each in found:
                yield from _stamps_under(each.path) if each.is_dir() else [stamp_of(each.stat())]
    except NotADirectoryError:  # marking a file as used changes its stamp
        yield hash_file(Path(path)).digest


def _statuses(entry: Entry) -> list[os.stat_result]:
    return [os.stat(f"{entry.path}/{name}") for name in entry.checksums]


def _check_of(entry: Entry) -> dict[str, Any]:
    statuses = _statuses(entry)
    newest = max((status.st_ctime for status in statuses), default=0)
    on_disk = time.time() - newest > _WRITEBACK_SECONDS
    return {"stamps": list(map(stamp_of, statuses)), "boot": None if on_disk else _boot_id()}


def _still_checked(entry: Entry, record: dict[str, Any]) -> bool:
    """Entries aren't fsynced, so a check made soon after writing holds only until a reboot."""
    stamps = list(map(stamp_of, _statuses(entry)))
    return record["stamps"] == stamps and record["boot"] in (None, _boot_id())


@cache
def _boot_id() -> str:
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    import psutil

    return str(psutil.boot_time())
