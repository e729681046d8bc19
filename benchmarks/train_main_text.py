"""Trains the model that finds a page's main text: python -m benchmarks.train_main_text PAGES.

PAGES is JSON lines with `url`, `type`, `html` and `gold`. The shipped model learnt from 1,189 pages
of the development set of Murrough Foley's web-content-extraction-benchmark (CC BY 4.0). Raise
`Extraction.version` whenever the model changes.
"""

import re
import sys
import zlib
from collections import Counter
from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import orjson

from tokenkiln.base.streams import open_bytes
from tokenkiln.web.blocks import Page
from tokenkiln.web.features import Layout, block_features, context_features
from tokenkiln.web.forest import LEVELS, MOST_LEAVES, SCALE, Forest
from tokenkiln.web.hints import HINTS, NAMED_HINTS
from tokenkiln.web.main_text import MODEL_FILE
from tokenkiln.web.read_blocks import read_blocks
from tokenkiln.web.trees import parse_page

CREDIT = (
    "Trained on the development set of Murrough-Foley/web-content-extraction-benchmark, CC BY 4.0."
)
FOLDS = 4
TREES = 160
SETTINGS = {
    "objective": "binary",
    "num_leaves": MOST_LEAVES,
    "learning_rate": 0.1,
    "feature_fraction": 0.2,
    "min_data_in_leaf": 200,
    "lambda_l2": 50,
    "max_bin": LEVELS + 1,
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "verbose": -1,
}
ARTICLE_WEIGHT, SHORTENED_WEIGHT, BRIEF_WEIGHT = 1.2, 0.35, 0.25
_WORD = re.compile(r"\w+")
_RUN = 4
_OLD_TAGS = sum(1 << HINTS.index(hint) for hint in ("list", "table", "blockquote", "form_tag"))


@dataclass
class Example:
    layout: Layout
    levels: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    fold: int


def read_pages(path: Path) -> list[dict]:
    with open_bytes(path) as file:
        return [orjson.loads(line) for line in file]


def fold_of(page: dict) -> int:
    """By domain, since a site's pages share their template."""
    host = urlsplit(page["url"] or "").hostname or ""
    labels = host.split(".")
    is_under_country = len(labels) > 2 and len(labels[-1]) == 2 and len(labels[-2]) <= 3
    return zlib.crc32(".".join(labels[-3 if is_under_country else -2 :]).encode()) % FOLDS


def words(text: str) -> list[str]:
    return _WORD.findall(text.lower())


def runs(tokens: list[str], length: int = _RUN) -> list[tuple[str, ...]]:
    return list(zip(*(tokens[start:] for start in range(length)), strict=False))


def word_f1(text: str, gold: str) -> float:
    found, wanted = Counter(words(text)), Counter(words(gold))
    return 2 * (found & wanted).total() / ((found.total() + wanted.total()) or 1)


def label(page: Page, gold: str) -> np.ndarray:
    """The share of each block's words that lie in a run of four which the gold text has too."""
    own = [words(block.text) for block in page.blocks]
    wanted, lines = set(runs(words(gold))), {tuple(words(line)) for line in gold.splitlines()}
    tokens = [token for block in own for token in block]
    starts = np.array([run in wanted for run in runs(tokens)] + [False] * _RUN, float)
    covered = np.append(0, np.cumsum(np.convolve(starts, np.ones(_RUN))[: len(tokens)] > 0))
    sizes = np.array(list(map(len, own)))
    ends = np.cumsum(sizes)
    shares = (covered[ends] - covered[ends - sizes]) / np.maximum(sizes, 1)
    counts = Counter(map(tuple, own))
    is_line = np.array([bool(b) and tuple(b) in lines and counts[tuple(b)] == 1 for b in own])
    return (shares > 0.6) | is_line


def examples_of(row: dict, page: Page, number: int) -> list[Example]:
    """The page, and copies like what the set lacks: short news, old markup, a page with no site."""
    if not page.blocks:
        return []
    labels = label(page, row["gold"])
    best = " ".join(block.text for block, kept in zip(page.blocks, labels, strict=True) if kept)
    if word_f1(best, row["gold"]) < 0.7:  # the gold text is not this page's, or came from a script
        return []
    versions, inside = [(page, labels, 1.0)], np.flatnonzero(labels)
    stays = _short(labels, number) if row["type"] == "article" else np.ones(len(labels), bool)
    if not stays.all():
        versions.append((_only(page, stays), labels[stays], SHORTENED_WEIGHT))
    if (
        row["type"] == "article"
        and number % 2 == 0
        and (brief := _brief(page, labels, number)).any()
    ):
        versions.append((_only(page, brief), labels[brief], BRIEF_WEIGHT))
    if number % 3 == 0:
        # Without their names and tags, a page's menus would not have been removed.
        keeps_tags = number % 9 == 0
        old = page if keeps_tags else read_blocks(parse_page(row["html"]), with_menus=True)
        own = label(old, row["gold"])
        if number % 2 and row["type"] == "article":
            old, own = _only(old, _short(own, number)), own[_short(own, number)]
        versions.append((_unnamed(old, keeps_tags=keeps_tags), own, 0.7))
    if number % 3 == 1:
        stays[: inside[0]] = stays[inside[-1] + 1 :] = False
        bare = _only(page, stays)
        versions.append(
            (_unnamed(bare, keeps_tags=False) if number % 2 else bare, labels[stays], 0.5)
        )
    examples = []
    for version, own, weight in versions:
        layout = Layout(version)
        sizes = (layout.size + 10.0) ** 0.75
        weight *= ARTICLE_WEIGHT if row["type"] == "article" else 1
        weights = 100 * weight * sizes / (sizes[own].sum() + 0.2 * sizes[~own].sum())
        examples.append(Example(layout, block_features(layout), own, weights, fold_of(row)))
    return examples


def _short(labels: np.ndarray, number: int) -> np.ndarray:
    """Which blocks stay when a long text loses its middle."""
    stays, inside = np.ones(len(labels), bool), np.flatnonzero(labels)
    if len(inside) > 20:
        stays[inside[2 + number % 7] : inside[-2 - number % 3]] = False
    return stays


def _brief(page: Page, labels: np.ndarray, number: int) -> np.ndarray:
    """Which blocks stay when a text ends after a few paragraphs. None, if it has no more."""
    inside = np.flatnonzero(labels)
    long = [at for at in inside if len(page.blocks[at].text) > 100]
    stays = np.full(len(labels), len(long) > 4)
    if stays.any():
        stays[long[number // 2 % 4] + 1 : inside[-1] + 1] = False
    return stays


def _unnamed(page: Page, *, keeps_tags: bool) -> Page:
    mask = -1 << NAMED_HINTS if keeps_tags else _OLD_TAGS
    return replace(
        page,
        description="",
        blocks=[replace(block, hints=block.hints & mask) for block in page.blocks],
        boxes=[(first, end, hints & mask, style) for first, end, hints, style in page.boxes],
    )


def _only(page: Page, stays: np.ndarray) -> Page:
    moved, boxes = [0, *np.cumsum(stays).tolist()], []
    for first, end, hints, style in page.boxes[:-1]:
        if moved[first] < moved[end]:
            if boxes and boxes[-1][:2] == (moved[first], moved[end]):
                hints |= boxes.pop()[2]
            boxes.append((moved[first], moved[end], hints, style))
    blocks = [block for block, does in zip(page.blocks, stays, strict=True) if does]
    return replace(page, blocks=blocks, boxes=[*boxes, (0, len(blocks), 0, 0)])


def train(examples: list[Example]) -> dict:
    """The second forest learns from opinions that a first one gave on domains it never saw."""
    opinions = {}
    folds = sorted({example.fold for example in examples})
    for held in (folds[::2], folds[1::2]):
        others = [example for example in examples if example.fold not in held]
        forest = Forest(**_fit(others, [example.levels for example in others]))
        opinions |= {id(each): forest.odds(each.levels) for each in examples if each.fold in held}
    wider = [
        np.concatenate([each.levels, context_features(each.layout, opinions[id(each)])])
        for each in examples
    ]
    return {
        "credit": CREDIT,
        "alone": _fit(examples, [example.levels for example in examples]),
        "in_context": _fit(examples, wider),
    }


def _fit(examples: list[Example], levels: list[np.ndarray]) -> dict:
    import lightgbm

    features = np.concatenate(levels, axis=1).T
    labels = np.concatenate([example.labels for example in examples])
    weights = np.concatenate([example.weights for example in examples])
    # Light blocks are sampled, and weigh more for it, which halves the time.
    is_taken = np.random.default_rng(0).random(len(weights)) < weights
    data = lightgbm.Dataset(
        features[is_taken].astype(np.float32),
        labels[is_taken],
        weight=np.maximum(weights[is_taken], 1),
    )
    trees = lightgbm.train(SETTINGS, data, TREES).dump_model()["tree_info"]
    return {"features": features.shape[1], "trees": [_nested(t["tree_structure"]) for t in trees]}


def _nested(node: dict) -> list | int:
    if "leaf_value" in node:
        return round(node["leaf_value"] * SCALE)
    children = _nested(node["left_child"]), _nested(node["right_child"])
    return [node["split_feature"], int(node["threshold"]), *children]


def all_examples(rows: list[dict]) -> list[Example]:
    return [
        example
        for number, row in enumerate(rows)
        for example in examples_of(row, read_blocks(parse_page(row["html"])), number)
    ]


if __name__ == "__main__":
    model = train(all_examples(read_pages(Path(sys.argv[1]))))
    Path(str(files("tokenkiln.web")), MODEL_FILE).write_bytes(orjson.dumps(model) + b"\n")
