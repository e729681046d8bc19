"""Which of a folder's or a repository's files a source stands for, going by their names."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache

from tokenkiln.base.errors import RecipeError, suggestion
from tokenkiln.sources.place import Place
from tokenkiln.sources.reader import READERS

ALL_SPLITS, HELD_OUT = "all", "held-out"
"""What `split` may be, beside a split's name. Held out is all but train, or train if no other."""
DUMP_INDEX = "-multistream-index"
_ALSO_AMONG_DOCUMENTS = ("text", "csv", "tsv", "json")
_MOST_NOTES = 3
_COMPRESSION = re.compile(r"\.(gz|gzip|bz2|xz|zst|zstd)$")
_PAGE_RANGE = re.compile(r"-p[0-9]+p[0-9]+$")  # as in pages-articles1.xml-p1p41242.bz2
_README = re.compile(r"(?i)(readme|licen[cs]e)(\.\w+)?")
_DESCRIBES_A_FOLDER = re.compile(
    r"(?i)dataset_infos?\.json|(requirements([-_]\w+)?|constraints|cmakelists|robots)\.txt"
    r"|dump(status|runinfo|specialfiles)\.\w+|.*-(multistream-index|md5sums|sha1sums|rss\.xml).*"
)
# Hidden files, Excel's locks, and what Spark and Hadoop leave beside their data.
_UNSEEN = re.compile(
    r"(?:^|/)(?:\.|~\$|__MACOSX|_(?:committed|started)_"
    r"|_(?:SUCCESS|temporary|metadata|common_metadata|spark_metadata)(?:/|$))"
)
_WORDS = {  # those of datasets.data_files
    "train": "train|training",
    "validation": "validation|valid|dev|val",
    "test": "test|testing|eval|evaluation",
}
_SPLIT_WORDS = {  # with Hive's split=train
    split: re.compile(rf"(?i)(?:^|[-._ 0-9/=])(?:{words})[-._ 0-9/]")
    for split, words in _WORDS.items()
}
_PLAINLY_HELD_OUT = re.compile(
    rf"(?i)(?:^|/)(?:{_WORDS['validation']}|{_WORDS['test']})(?:[-_0-9]|-of-)*(?:\.\w+)+$"
)
# Chrome saves the pages in a page's frames, mostly advertisements, as saved_resource.html.
_SITE_ASSET = re.compile(r"(?i)\.([cm]?js|s?css)(\.gz)?$|_files/saved_resource")
_SHARDED = re.compile(r"^data/(?:.*/)?([\w.]+)-[0-9]{5}-of-[0-9]{5}")


def format_of(name: str) -> str | None:
    """The format that a file's name tells, compression aside."""
    suffix = os.path.splitext(_PAGE_RANGE.sub("", _COMPRESSION.sub("", name.lower())))[1]
    return _format_with(suffix)


def is_named_as_archive(name: str) -> bool:
    return _COMPRESSION.search(name.lower()) is not None


@cache
def _format_with(suffix: str) -> str | None:
    return next((name for name, reader in READERS.items() if suffix in reader.suffixes), None)


@cache
def is_document(file_format: str | None) -> bool:
    return file_format is not None and READERS[file_format].is_document


def is_unseen(name: str) -> bool:
    return _UNSEEN.search(name) is not None


def matcher(patterns: Iterable[str]) -> Callable[[str], object]:
    """Tests relative names against globs. One that matches a folder takes all that is in it."""
    from fsspec.utils import glob_translate

    globs = [pattern.removeprefix("./").strip("/") for pattern in patterns]
    # fsspec takes ** only as a whole part, and people also write **.parquet.
    globs = [re.sub(r"\*\*(?=[^/])", "**/*", re.sub(r"(?<=[^/])\*\*", "*", glob)) for glob in globs]
    either = "|".join(glob_translate(glob + end) for glob in globs for end in ("", "/**"))
    return re.compile(either or "(?!)").match


def admitted(names: Iterable[str], source: Place) -> list[str]:
    """Those that `include` and `exclude` let through. A glob with no slash holds at any depth."""
    if not (source.include or source.exclude):
        return list(names)
    included, excluded = (
        matcher(glob if "/" in glob.rstrip("/") else f"**/{glob}" for glob in globs)
        for globs in (source.include, source.exclude)
    )
    return [n for n in names if (not source.include or included(n)) and not excluded(n)]


def data_among(names: Iterable[str], source: Place, *, or_documents: bool = True) -> list[str]:
    """Those that hold records. Documents and workbooks count if asked for, or if alone."""
    data, documents, workbooks, known = [], [], [], []
    for name in names:
        last = name.rpartition("/")[2]
        file_format = format_of(last)
        if (
            is_unseen(name)
            or _DESCRIBES_A_FOLDER.fullmatch(last)
            or not (file_format or source.format)
        ):
            continue
        known.append(name)
        if is_document(source.format or file_format):
            documents += [name] if file_format == (source.format or file_format) else []
        elif file_format == "excel" != source.format:  # beside other data, often its codebook
            workbooks.append(name)
        elif not _README.fullmatch(last):
            data.append(name)
    if source.include:
        return known
    if is_document(source.format):
        return documents or known
    documents = _without_site_assets(documents)
    others = [name for name in documents if not _README.fullmatch(name.rpartition("/")[2])]
    if workbooks and (getattr(source, "sheet", None) or not (data or others)):
        return workbooks
    if or_documents:
        _refuse_mixture(data, others)
    return data or (documents if or_documents and others else [])


def _refuse_mixture(data: list[str], documents: list[str]) -> None:
    """A few scripts and notes lie beside a data set, and small data files among documents."""
    are_few = len(documents) <= max(len(data), _MOST_NOTES)
    if are_few and any(format_of(name) not in _ALSO_AMONG_DOCUMENTS for name in data):
        documents = [name for name in documents if format_of(name) not in ("code", "markdown")]
    if data and documents:
        examples = (f"'*{os.path.splitext(names[0])[1]}'" for names in (data, documents))
        raise RecipeError(
            f"The source holds both files of records, such as {data[0]}, and documents, such as "
            f"{documents[0]}. Say which to read with its `include`: {' or '.join(examples)}."
        )


def _without_site_assets(documents: list[str]) -> list[str]:
    """More pages than other code make a saved site, whose scripts and styles aren't its text."""
    others = [name for name in documents if not _SITE_ASSET.search(name)]
    formats = Counter(format_of(name.rpartition("/")[2]) for name in others)
    return others if formats["html"] > formats["code"] else documents


def splits_among(names: Iterable[str]) -> dict[str, list[str]]:
    """The files of each split that their names tell, by Hugging Face's conventions."""
    splits = defaultdict(list)
    for name in names:
        by_word = (split for split, words in _SPLIT_WORDS.items() if words.search(name))
        sharded = _SHARDED.search(name)
        if split := sharded[1] if sharded else next(by_word, None):
            splits[split].append(name)
    return dict(splits)


def choose_splits(holder: object, wanted: str | None, known: Collection[str]) -> list[str]:
    """The splits that a source's `split` stands for."""
    wanted = wanted or (next(iter(known)) if len(known) == 1 else "train")
    if wanted in known:
        return [wanted]
    if wanted == ALL_SPLITS:
        return list(known)
    if wanted == HELD_OUT:
        others = [split for split in known if not _SPLIT_WORDS["train"].search(f"{split}/")]
        return others or list(known)
    # The file dev.jsonl is the split validation, under either name.
    if same := [split for split in splits_among([f"{wanted}/"]) if split in known]:
        return same
    raise RecipeError(
        f"{holder} has no split '{wanted}'. Set the source's `split`. "
        + suggestion(wanted, [*known, ALL_SPLITS])
    )


def of_split(
    holder: object, names: Sequence[str], wanted: str | None, *, is_glob: bool
) -> tuple[list[str], list[str]]:
    """A folder's files of the split, and what the summary should say of the others.

    Unasked, a split is chosen only where most files belong to one, so that a text which happens
    to be called test-drive.txt hides no other. Elsewhere only the likes of test.jsonl are left out.
    """
    splits = splits_among(names)
    if wanted is None and splits.keys().isdisjoint(_SPLIT_WORDS):  # such as data/fi-00000-of-00002
        splits = {}
    named = sum(map(len, splits.values()))
    is_undivided = splits.keys() <= {"train"} if wanted == HELD_OUT else not splits
    if wanted == ALL_SPLITS or (is_undivided and wanted in (None, "train", HELD_OUT)):
        return list(names), []
    if wanted is None and (is_glob or len(splits) == 1 or 2 * named < len(names)):
        held_out = {
            name for split, of_split in splits.items() if split != "train" for name in of_split
        }
        if len(splits) == 1 and named == len(names):
            return list(names), []
        plain = {name for name in held_out if not is_glob and _is_plainly_held_out(name)}
        taken, warnings = _only(set(names) - plain, names, "train")
        warning = "Read {} with the other files, though its name suggests held-out data. "
        remedy = "To leave it out, set the source's `exclude` or `split`."
        return taken, warnings + [warning.format(n) + remedy for n in sorted(held_out - plain)[:1]]
    if wanted == "train" and "train" not in splits and named < len(names):
        splits["train"] = sorted(set(names).difference(*splits.values()))
    if wanted and wanted not in (*splits, HELD_OUT):  # the user's own name, such as holdout
        word = re.compile(rf"(?:^|[-._ /=]){re.escape(wanted)}[-._ 0-9/]")
        splits |= {wanted: matching} if (matching := list(filter(word.search, names))) else {}
    chosen = choose_splits(holder, wanted, splits or ["train"])
    return _only({name for split in chosen for name in splits[split]}, names, ", ".join(chosen))


def _is_plainly_held_out(name: str) -> bool:
    return bool(_PLAINLY_HELD_OUT.search(name)) and not is_document(format_of(name))


def _only(taken: set[str], names: Sequence[str], split: str) -> tuple[list[str], list[str]]:
    others = [name for name in names if name not in taken]
    warning = (
        f"Read the split {split}, and passed over {len(others):,} file(s) that aren't "
        f"of it, such as {next(iter(others), '')}. To read them too, set the source's `split: all`."
    )
    return [name for name in names if name in taken], [warning] if others else []
