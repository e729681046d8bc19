"""A page's main text, chosen block by block by a small model."""

from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
import orjson

from tokenkiln.records.ragged import Array
from tokenkiln.web.blocks import Block, Kind, Page
from tokenkiln.web.features import Layout, block_features, context_features
from tokenkiln.web.forest import Forest
from tokenkiln.web.hints import HINTS

MODEL_FILE = "main_text.json"
_THRESHOLD = 0.43
_SURE_ODDS = 3.5  # log-odds past which a second opinion seldom differs
_LEAST_CHANCE = 0.15
_ARTICLE_SIZES, _NEEDED_CHANCES = (300, 1200, 2000), (0.6, 0.6, 0.9)
_COMMENTS = 1 << HINTS.index("comments")
_SOME_TEXT, _SHORTEST_TEXT = 100, 150
_NEAR = 2  # blocks, such as a heading and a caption
_LONG_REPEAT = 60  # characters; a page often holds its text twice, for two sizes of screen


@dataclass(frozen=True)
class MainTextModel:
    """One forest judges each block. A second sees what the first made of its surroundings."""

    alone: Forest
    in_context: Forest

    @classmethod
    def of(cls, saved: dict[str, Any]) -> "MainTextModel":
        return cls(Forest(**saved["alone"]), Forest(**saved["in_context"]))

    def chances(self, layout: Layout, levels: Array) -> Array:
        odds = self.alone.odds(levels)
        doubted = np.flatnonzero(abs(odds) < _SURE_ODDS)
        wider = np.concatenate([levels, context_features(layout, odds)])
        odds[doubted] = self.in_context.odds(wider[:, doubted])
        return np.asarray(1 / (1 + np.exp(-odds)))


@cache
def shipped_model() -> MainTextModel:
    return MainTextModel.of(orjson.loads(files(__package__).joinpath(MODEL_FILE).read_bytes()))


def main_blocks(page: Page, model: MainTextModel | None = None) -> list[Block]:
    if not page.blocks:
        return []
    layout = Layout(page)
    chances = (model or shipped_model()).chances(layout, block_features(layout))
    return chosen_blocks(layout, chances)


def chosen_blocks(layout: Layout, chances: Array) -> list[Block]:
    is_prose = (layout.linked < 0.5) & (layout.kind < Kind.TITLE)
    if (best := chances[is_prose].max(initial=0)) < _LEAST_CHANCE:
        return []
    chances = np.where(chances < _needed_by_comments(layout, chances), 0, chances)
    chances = np.where(_leads_elsewhere(layout, chances), 0, chances)
    # A page in which nothing looks much like main text gives what looks most like it.
    is_kept = _made_whole(
        layout, chances, np.where(is_prose, min(_THRESHOLD, best * 0.6), _THRESHOLD)
    )
    chosen, seen = [], set()
    for at in np.flatnonzero(is_kept).tolist():
        block = layout.page.blocks[at]
        is_new = len(block.text) < _LONG_REPEAT or block.text not in seen
        if is_new or block.is_exact or block.kind in (Kind.CODE, Kind.ROW):
            chosen.append(block)
            seen.add(block.text)
    return chosen


def _leads_elsewhere(layout: Layout, chances: Array) -> Array:
    """The links that follow a text, and the teasers around an article. A listing keeps its own."""
    likely = chances > _THRESHOLD
    prose = likely * layout.prose * ~(layout.is_teaser & layout.page.is_article)
    if prose.sum() < _SHORTEST_TEXT:
        return np.zeros(layout.count, bool)
    place, inside = np.arange(layout.count), np.flatnonzero(prose)
    is_before, is_after = place < inside[0], place > inside[-1]
    is_mostly_prose = prose.sum() > 0.3 * (likely * layout.size).sum()
    links = is_after & (layout.linked > 0.8) & (is_mostly_prose or layout.page.is_article)
    return np.asarray(links | ((is_before | is_after) & layout.is_teaser & layout.page.is_article))


def _needed_by_comments(layout: Layout, chances: Array) -> Array:
    """In a forum the comments are the text. After a long article they seldom are."""
    is_comment, likely = np.zeros(layout.count, bool), (chances > _THRESHOLD) * layout.size
    before = np.append(0, np.cumsum(likely))
    for box in np.flatnonzero(layout.box_hints & _COMMENTS).tolist():
        first, end = layout.first[box], layout.end[box]
        if before[first] >= (_SHORTEST_TEXT if layout.page.is_post else _ARTICLE_SIZES[0]):
            is_comment[first:end] = True
        elif before[end] > before[first] and end - first < layout.count // 4:
            return np.zeros(layout.count)  # the text starts with a comment
    if layout.page.is_post:
        return is_comment * 1.0
    article = np.cumsum(likely * ~is_comment)
    return np.asarray(is_comment * np.interp(article, _ARTICLE_SIZES, _NEEDED_CHANCES))


def _made_whole(layout: Layout, chances: Array, threshold: Array) -> Array:
    """A list or a table stays or goes as one. Code, formulas and data amid the text stay."""
    groups = np.array([block.group for block in layout.page.blocks])
    if groups.any():
        sizes = np.bincount(groups, layout.size)[groups]
        means = np.bincount(groups, chances * layout.size)[groups] / sizes
        chances = np.where(groups > 0, means, chances)
    is_kept: Array = chances >= threshold
    holds_text = (np.bincount(layout.holder, is_kept * layout.size) > _SOME_TEXT)[layout.holder]
    is_plain = layout.linked < 0.3
    is_exact = np.array([block.is_exact for block in layout.page.blocks])
    if (is_exact := is_exact | (layout.kind == Kind.CODE)).any():
        is_near = holds_text | (chances > _LEAST_CHANCE)
        is_kept |= is_exact & (
            (is_near & (layout.kind != Kind.ROW)) | _amid(layout, is_kept, is_exact, groups)
        )
    introduces = np.append(is_kept[1:] & (layout.holder[1:] == layout.holder[:-1]), False)
    is_kept |= (layout.kind >= Kind.TITLE) & introduces & is_plain
    return is_kept


def _amid(layout: Layout, is_kept: Array, is_exact: Array, groups: Array) -> Array:
    """Whether kept prose comes shortly before each block, past any code, formulas and rows.

    A table of links needs some after it too, or it leads elsewhere.
    """
    steps, is_prose = np.cumsum(~is_exact), is_kept & (layout.linked < 0.5)
    last = np.maximum.accumulate(np.where(is_prose, steps, -_NEAR - 1))
    links = np.bincount(groups, layout.linked * layout.size) > 0.2 * np.bincount(
        groups, layout.size
    )
    is_last = np.cumsum(is_prose) == is_prose.sum()
    return np.asarray((steps - last <= _NEAR) & ~(links[groups] & (groups > 0) & is_last))
