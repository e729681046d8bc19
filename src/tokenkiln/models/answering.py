"""From files of requests to cache entries that hold their answers, in the same order."""

from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path, PurePath
from typing import NamedTuple

import numpy as np
import orjson

from tokenkiln.models.endpoint import Request, Server, read_requests
from tokenkiln.store.answers import Answers, Stored
from tokenkiln.store.files import FileRef
from tokenkiln.store.stages import Facts, stage
from tokenkiln.store.workspace import Entry

_ANSWERS, _STARTS = "answers.jsonl", "starts.bin"
_AT_ONCE = 256


class Counts(NamedTuple):
    """Equal requests count once."""

    unasked: int
    doubtful: int
    """Those of the unasked that failed before, in a way that may have passed."""
    answered: int


def is_settled(digest: str, server: Server, answers: Answers) -> bool:
    answers.refresh(digest)
    return bool(answers.answer(digest)) or _is_final(digest, server, answers)


def open_requests(requests: Iterable[Request], server: Server, answers: Answers) -> bytes:
    """For each, whether it has yet to be sent."""
    stored = _stored(requests, answers)
    return bytes(not (answer or _is_final(digest, server, answers)) for digest, answer in stored)


def count_requests(files: Sequence[FileRef], server: Server, answers: Answers) -> Counts:
    unasked, doubtful, answered = array("Q"), array("Q"), array("Q")
    for digest, answer in _stored(read_requests(files), answers):
        number = int(digest[:16], 16)
        if answer:
            answered.append(number)
        elif not _is_final(digest, server, answers):
            unasked.append(number)
            doubtful.extend([number] * bool(answers.rejection(digest)))
    return Counts(*(len(np.unique(digests)) for digests in (unasked, doubtful, answered)))


def find_gaps(files: Sequence[FileRef], answers: Answers) -> list[dict[str, Stored]]:
    """For each file, why each request that has no answer has none."""
    return [
        {
            digest: answers.rejection(digest)
            for digest, answer in _stored(read_requests([file]), answers)
            if not answer
        }
        for file in files
    ]


@stage("answers", version=2, cost="small")
def collect(out: Path, requests: FileRef, gaps: Mapping[str, Stored], answers: Answers) -> Facts:
    """A line for each request, with its answer or else its gap; and where each line starts."""
    usage, models, seen, starts = Counter[str](), set[str](), set[str](), array("q")
    with (out / _ANSWERS).open("wb") as file:
        for digest, answer in _stored(read_requests([requests]), answers):
            starts.append(file.tell())
            file.write(orjson.dumps(gaps.get(digest) or answer) + b"\n")
            if digest not in gaps and digest not in seen:
                seen.add(digest)
                usage.update({"answers": 1, **answer["usage"]})
                models.add(PurePath(answer["model"]).name)
    (out / _STARTS).write_bytes(starts.tobytes())
    return {"usage": usage, "models": sorted(models - {""})}


def _stored(requests: Iterable[Request], answers: Answers) -> Iterator[tuple[str, Stored]]:
    digests = (request.digest for request in requests)
    while some := list(islice(digests, _AT_ONCE)):
        yield from zip(some, answers.many(some), strict=True)


def _is_final(digest: str, server: Server, answers: Answers) -> bool:
    return not server.retry_rejected and answers.rejection(digest).get("is_final", False)


def read_answers(collected: Entry, first: int) -> Iterator[Stored]:
    starts = np.fromfile(collected.file(_STARTS).path, np.int64)
    with collected.file(_ANSWERS).path.open("rb") as lines:
        lines.seek(int(starts[first : first + 1].sum()))
        yield from map(orjson.loads, lines)
