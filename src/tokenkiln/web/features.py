"""What the model sees of each block. No feature but a copyright's mark knows any word.

Each is a level from 0 to LEVELS - 1.
"""

import math
from collections.abc import Sequence
from functools import cache, cached_property
from itertools import chain
from typing import Any

import numpy as np

from tokenkiln.records.ragged import Array
from tokenkiln.web.blocks import Kind, Page
from tokenkiln.web.forest import LEVELS
from tokenkiln.web.hints import HINTS

_ENDS = dict.fromkeys(".。।۔።։", 1.0) | dict.fromkeys("!?！？؟", 0.8)
_ENDS |= dict.fromkeys("\"”“»«’'」)", 0.6) | dict.fromkeys(":：", 0.4) | dict.fromkeys("…]", 0.2)
_PROSE = 80  # the size of unlinked text from which a block counts as prose
_HEADLINE = 20
_ASIDES = [
    HINTS.index(hint)
    for hint in ("comments", "footer", "footer_tag", "aside", "related", "overlay", "hidden")
]


@cache
def _character_kinds() -> Array:
    """1 is punctuation, 2 a digit, 3 a symbol, and 4 a character that spells a syllable."""
    kinds = np.zeros(2**16, np.uint8)
    kinds[0x3040:0xA000] = kinds[0xAC00:0xD7A4] = 4
    for kind, members in enumerate((".,;!?、。，．！？،۔।", "0123456789", "|/:$€£%@#©"), 1):
        kinds[list(map(ord, members))] = kind
    return kinds


class Layout:
    """A page's blocks and boxes as arrays."""

    def __init__(self, page: Page) -> None:
        self.page, self.count = page, len(page.blocks)
        self.texts = [block.text for block in page.blocks]
        of_block = [
            (len(b.text), b.kind, b.linked, b.strong, b.emphasised, b.links, b.hints)
            for b in page.blocks
        ]
        self.characters, self.kind, *inline, self.links, self.hints = _columns(of_block)
        self.linked, self.strong, self.emphasised = np.minimum(inline / self.characters, 1)
        self._count_characters()
        self.first, self.end, self.box_hints, self.style = _columns(page.boxes)
        self._link_boxes()

    def _count_characters(self) -> None:
        """A block's size is about that of the same words in English."""
        points = np.frombuffer("".join(self.texts).encode("utf-32-le", "replace"), np.uint32)
        kinds = _character_kinds().take(points, mode="clip")
        places = np.flatnonzero(kinds)
        blocks = np.searchsorted(np.cumsum(self.characters), places, "right")
        counts = np.bincount(
            kinds[places].astype(np.int64) * self.count + blocks, minlength=5 * self.count
        )
        _, self.marks, self.digits, self.symbols, dense = counts.reshape(5, -1)
        self.size = self.characters + 2 * dense

    def _link_boxes(self) -> None:
        """Each box's parent, and each block's nearest box that holds other blocks too."""
        boxes, root = self.page.boxes, len(self.page.boxes) - 1
        parents, open_boxes = [root] * len(boxes), [root]
        holders = [root] * self.count
        for number in range(root - 1, -1, -1):
            first, end, _, _ = boxes[number]
            while boxes[open_boxes[-1]][0] > first:
                open_boxes.pop()
            parents[number] = open_boxes[-1]
            if end - first > 1:
                open_boxes.append(number)
                holders[first:end] = [number] * (end - first)
        self.parent, self.holder = np.array(parents), np.array(holders)
        single = np.flatnonzero(self.end - self.first == 1)
        self.own = self.holder.copy()
        self.own[self.first[single]] = single

    def box_sums(self, values: Array) -> Array:
        """The sum of the blocks' values in each box. The last axis is that of the blocks."""
        sums = _running(values)
        return np.asarray(sums.take(self.end, axis=-1) - sums.take(self.first, axis=-1))

    @cached_property
    def ancestors(self) -> Array:
        """Each block's three nearest holders."""
        second = self.parent[self.holder]
        return np.stack([self.holder, second, self.parent[second]])

    @cached_property
    def peers(self) -> Array:
        """A number that the blocks of one style in boxes of one style share."""
        key = (self.style[self.own] * 2**24 + self.style[self.holder]) * 8 + self.kind
        return np.unique(key, return_inverse=True)[1]

    def within(self, chosen: Array) -> Array:
        """Whether each block is in any of the chosen boxes."""
        opened, closed = (
            np.bincount(edge[chosen], minlength=self.count + 1) for edge in (self.first, self.end)
        )
        return np.cumsum(opened - closed)[:-1] > 0

    @cached_property
    def is_teaser(self) -> Array:
        """Whether it is in one of several small boxes alike, each with a linked headline."""
        headlines = self.box_sums((self.linked > 0.8) & (self.size >= _HEADLINE))
        blocks = self.end - self.first
        is_card = (headlines > 0) & (blocks > 1) & (blocks <= 8) & (self.box_sums(self.size) < 700)
        return self.within(is_card & (np.bincount(self.style, is_card)[self.style] >= 3))

    @cached_property
    def like_title(self) -> Array:
        return _likeness(self.texts, self.page.title)

    @cached_property
    def title(self) -> int:
        titles, like = np.flatnonzero(self.kind == Kind.TITLE), self.like_title
        return int(titles[like[titles].argmax()] if len(titles) else like.argmax())

    def nearer_title(self, values: Array) -> Array:
        """The values' sum in the largest box that holds the title and not the block."""
        nearer, sums = np.zeros(self.count), self.box_sums(values)
        for box in np.flatnonzero((self.first <= self.title) & (self.title < self.end)).tolist():
            nearer[: self.first[box]] = nearer[self.end[box] :] = sums[box]
        return nearer

    @cached_property
    def prose(self) -> Array:
        plain = self.size * (1 - self.linked)
        return np.where((plain >= _PROSE) & (self.linked < 0.5), plain, 0)


def block_features(layout: Layout) -> Array:
    """A row for each feature, and a column for each block."""
    size, linked, prose, count = layout.size, layout.linked, layout.prose, layout.count
    total, all_prose = size.sum(), prose.sum() + 1
    ends = np.array(
        [_ENDS.get(t[-1], 0.0) if t[-3:] != "..." else _ENDS["…"] for t in layout.texts]
    )
    seen: dict[str, int] = {}
    original = np.fromiter(map(seen.setdefault, layout.texts, range(count)), np.int64, count)
    length, place = _log(size, 2000), np.arange(count)
    is_paragraph = layout.kind == Kind.PARAGRAPH
    of_element = [
        layout.like_title,
        layout.is_teaser,
        _likeness(layout.texts, layout.page.description),
        length,
        layout.kind / 7,
        linked,
        _log(layout.links, 30),
        layout.strong,
        layout.emphasised,
        ends,
        layout.marks * 10 / size,
        layout.digits * 3 / size,
        layout.symbols * 10 / size,
        _log(np.bincount(original)[original] - 1, 20),
        original < place,
        ["©" in text or "Copyright" in text for text in layout.texts],
    ]
    before = _running(prose)[:-1] / all_prose
    title = layout.title
    where = [
        _running(size)[:-1] / total,
        before,
        0.5 + np.sign(place - title) * _log(abs(place - title), 500) / 2,
        0.5 + (before - before[title]) / 2,
    ]
    stats = np.stack([size, size * linked, prose, np.ones(count), size * is_paragraph, ends == 1])
    sums = layout.box_sums(stats)
    of_boxes = np.stack(
        [
            np.sqrt(sums[0] / total),
            sums[1] / sums[0],
            np.sqrt(sums[2] / all_prose),
            _log(sums[0] / sums[3], 1000),
            sums[4] / sums[0],
            _log(np.bincount(layout.style)[layout.style] - 1, 50),
        ]
    )
    peers = layout.peers
    peer_size = np.bincount(peers, size)
    alike = [
        np.sqrt(np.bincount(peers, prose) / all_prose)[peers],
        _log(peer_size / np.bincount(peers), 1000)[peers],
        (np.bincount(peers, stats[1]) / peer_size)[peers],
    ]
    near = _window(stats[:3], 4)
    around = [
        *(_shifted(each, by) for each in (length, linked) for by in (-1, 1)),
        near[1] / near[0],
        _log(near[2], 5000),
    ]
    hints = _hint_shares(layout, (sums[2] + sums[0] / 10) / (all_prose + total / 10))
    is_aside = ((hints[_ASIDES] > 0) & (hints[_ASIDES] < 0.97)).any(axis=0)
    clear = np.where(is_aside | layout.is_teaser, 0, prose)
    clear_before, nearer = _running(clear)[:-1], layout.nearer_title(clear)
    return _levels(
        hints,
        [is_aside, _log(clear_before / 100, 100), _log((clear.sum() - clear_before) / 100, 100)],
        [_log(nearer / 50, 100), nearer / (clear.sum() + 1)],
        of_element,
        where,
        of_boxes.take(layout.ancestors, axis=1).reshape(-1, count),
        alike,
        around,
        _nearness_to_best(layout, clear + prose / 10),
    )


def context_features(layout: Layout, odds: Array) -> Array:
    """What a first opinion of every block says of each one's surroundings."""
    chance = 1 / (1 + np.exp(-odds))
    weight = np.sqrt(layout.size)
    kept = chance * weight
    stats, all_kept = np.stack([kept, weight]), kept.sum() + 1e-6
    sums = layout.box_sums(stats)
    in_boxes = sums.take(layout.ancestors, axis=1)
    peers = layout.peers
    sure = np.flatnonzero((chance > 0.6) & (layout.size > 40))
    place = np.arange(layout.count)
    fenced = np.concatenate([[-(10**6)], sure, [10**6]])
    earlier, later = (
        fenced[np.searchsorted(sure, place)],
        fenced[np.searchsorted(sure, place, "right") + 1],
    )
    windows = [_window(stats, reach) for reach in (2, 8)]
    return _levels(
        [0.5 + odds / 12, chance / chance.max()],
        [_shifted(chance, by) for by in (-2, -1, 1, 2)],
        [near[0] / near[1] for near in windows],
        in_boxes[0] / in_boxes[1],
        in_boxes[0] / all_kept,
        [
            (np.bincount(peers, kept) / np.bincount(peers, weight))[peers],
            _running(kept)[:-1] / all_kept,
            layout.nearer_title(kept) / all_kept,
            _log(place - earlier, 100),
            _log(later - place, 100),
        ],
        _nearness_to_best(layout, chance**2 * layout.size),
    )


def _hint_shares(layout: Layout, shares: Array) -> Array:
    """For each hint, the page's share in the nearest box that has it.

    A small box called `sidebar` is one. A box of that name that holds the whole page is not.
    """
    nearest = _bits(layout.box_hints) * (0.1 + 0.9 * np.sqrt(shares)).astype(np.float32)[:, None]
    above = layout.parent
    while (above != above[-1]).any():  # each round doubles the reach
        nearest += nearest.take(above, axis=0) * (nearest == 0)
        above = above[above]
    return np.where(_bits(layout.hints), np.float32(0.05), nearest[layout.own]).T


def _nearness_to_best(layout: Layout, values: Array) -> list[Array]:
    """The box with most of the values directly in it is likely the article's."""
    boxes, total = len(layout.parent), values.sum() + 1e-6
    direct = np.bincount(layout.holder, values, boxes)
    scores = direct + np.bincount(layout.parent[:-1], direct[:-1], boxes) / 2
    best = scores.argmax()
    place, first, end = np.arange(layout.count), layout.first[best], layout.end[best]
    steps, box = np.full(layout.count, 5), best
    for step in range(5):
        inside = steps[layout.first[box] : layout.end[box]]
        np.minimum(inside, step, out=inside)
        box = layout.parent[box]
    away = np.where(place < first, place - first, np.maximum(place - end + 1, 0))
    return [
        steps / 5,
        0.5 + np.sign(away) * _log(abs(away), 200) / 2,
        np.sqrt(direct[layout.holder] / (direct.max() + 1e-6)),
        np.full(layout.count, values[first:end].sum() / total),
    ]


def _columns(rows: Sequence[tuple[int, ...]]) -> Array:
    """In half the time of np.array."""
    values = np.fromiter(chain.from_iterable(rows), np.int64)
    return np.ascontiguousarray(values.reshape(len(rows), -1).T)


def _bits(hints: Array) -> Array:
    octets = hints.astype("<i8").view(np.uint8).reshape(-1, 8)
    return np.unpackbits(octets, axis=1, count=len(HINTS), bitorder="little").view(bool)


def _likeness(texts: list[str], other: str) -> Array:
    """How much of the other text each is, if one starts within the other."""
    other = " ".join(other[:500].split())
    if len(other) < 8:
        return np.zeros(len(texts))
    sizes = np.array([len(text) if text[:40] in other else 0 for text in texts])
    return np.where(sizes > 7, np.minimum(sizes / len(other), 1), 0)


def _levels(*groups: Any) -> Array:
    values: Array = np.concatenate([np.asarray(group, np.float32) for group in groups])
    values.clip(0, 1, out=values)
    values *= LEVELS - 1
    values += 0.5
    return values.astype(np.uint8)


def _log(values: Array, most: float) -> Array:
    return np.asarray(np.log1p(values) / math.log1p(most))


def _running(values: Array) -> Array:
    sums = np.zeros((*values.shape[:-1], values.shape[-1] + 1))
    values.cumsum(axis=-1, out=sums[..., 1:])
    return sums


def _window(values: Array, reach: int) -> Array:
    sums, place = _running(values), np.arange(count := values.shape[-1])
    ends, starts = np.minimum(place + reach + 1, count), np.maximum(place - reach, 0)
    return np.asarray(sums.take(ends, axis=-1) - sums.take(starts, axis=-1))


def _shifted(values: Array, by: int) -> Array:
    """Each block's neighbour's value, or 0 past the page's edge."""
    padded = np.zeros(len(values) + 4)
    padded[2:-2] = values
    return padded[2 + by : 2 + by + len(values)]
