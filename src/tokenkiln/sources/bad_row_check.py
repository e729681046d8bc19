"""Finding out early, and cheaply, that a source has too many unreadable lines."""

from contextlib import suppress

from tokenkiln.records.ledger import Ledger
from tokenkiln.records.rows import BadRow, parse_row
from tokenkiln.records.shards import Position, Shard

_SAMPLES, _SAMPLE_BYTES, _SHOWN = 16, 2**14, 5


def looks_bad(lines: bytes | memoryview) -> bool:
    """Whether several of a few evenly spaced lines aren't JSON objects."""
    bad = 0
    for start in range(0, len(lines), len(lines) // _SAMPLES + 1):
        whole = bytes(lines[start : start + _SAMPLE_BYTES]).split(b"\n", 2)[1:-1]
        if whole and (line := whole[0].strip()):
            try:
                parse_row(line)
            except BadRow:
                bad += 1
    return bad >= _SAMPLES // 4


class _Enough(Exception):
    pass


class _Tally(Ledger):
    def __init__(self, enough: int) -> None:
        super().__init__()
        self.enough, self.count, self.first = enough, 0, list[tuple[int, str]]()

    def reject(self, index: int, reason: Exception | str) -> None:
        self.count += 1
        self.first += [(index, str(reason))] * (self.count <= _SHOWN)
        if self.count >= self.enough:
            raise _Enough


def count_bad(shard: Shard, enough: int) -> tuple[int, list[tuple[Position, str]]]:
    """How many lines are unreadable, up to `enough`, and the first of them."""
    tally = _Tally(enough)
    with suppress(_Enough):
        for _ in shard.rows(tally):
            pass
    return tally.count, [(shard.position(index), reason) for index, reason in tally.first]
