"""The checks that a recipe asks for: decontamination and filters, each cached for each shard.

Each imports its stage when it is asked for, so that a run without any starts no later.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from importlib.metadata import version

from tokenkiln.curation.options import Filters, Quality, source_names
from tokenkiln.curation.references import Reference
from tokenkiln.errors import DataError
from tokenkiln.records.account import Account
from tokenkiln.records.tables import Table
from tokenkiln.sources.corpus import Piece
from tokenkiln.sources.specs import Source
from tokenkiln.store.stages import Job
from tokenkiln.store.workspace import Entry
from tokenkiln.tasks.kiln import Kiln
from tokenkiln.tasks.sources import load_sources
from tokenkiln.token_recipe import TokenRecipe


@dataclass(frozen=True)
class Check:
    job: Callable[[Piece, Table], Job]
    """Given a piece and its records as JSON, the job that writes their verdicts."""
    conclude: Callable[[list[Entry]], None] = lambda verdicts: None


def prepare_checks(kiln: Kiln, recipe: TokenRecipe) -> list[Check]:
    """In the order in which their reasons count. A mistake in their settings fails here."""
    checks = [_decontamination(kiln, recipe)] if recipe.decontaminate else []
    return [*checks, *_filters(kiln, recipe, recipe.filters)] if recipe.filters else checks


def _filters(kiln: Kiln, recipe: TokenRecipe, filters: Filters) -> Iterator[Check]:
    from tokenkiln.curation.languages import check_languages, keep_languages
    from tokenkiln.curation.rules import Rules, apply_rules
    from tokenkiln.curation.user_function import Origin, find_function, keep_by_function

    rules = Rules(**{rule.name: getattr(filters, rule.name) for rule in fields(Rules)})
    if rules != Rules():
        yield Check(lambda piece, data: apply_rules(data, rules))
    if filters.languages:
        library = version("py3langid")
        labels = kiln.build(check_languages(filters.languages, library)).facts["labels"]
        yield Check(lambda piece, data: keep_languages(data, labels, library))
    if filters.quality:
        yield _quality(kiln, recipe, filters.quality)
    if filters.function:
        function = kiln.call("find_function", "", find_function, filters.function)
        yield Check(
            lambda piece, data: keep_by_function(data, function, Origin(piece.file, piece.shard))
        )


def _quality(kiln: Kiln, recipe: TokenRecipe, quality: Quality) -> Check:
    from tokenkiln.curation.quality import WEIGHTS, keep_quality, train_classifier

    good, bad = (
        [shard for file in _references(kiln, recipe, sources).values() for shard in file]
        for sources in (quality.good, quality.bad)
    )
    model = kiln.build(train_classifier(good, bad, version("scikit-learn")))
    kiln.account.details["quality"] = model.facts
    return Check(lambda piece, data: keep_quality(data, model.file(WEIGHTS), quality.threshold))


def _decontamination(kiln: Kiln, recipe: TokenRecipe) -> Check:
    from tokenkiln.curation.decontamination import decontaminate, index_evaluations

    files = _references(kiln, recipe, recipe.decontaminate)
    index = kiln.build(index_evaluations(list(files.values()), recipe.decontaminate_words))
    for file, rows in zip(files, index.facts["unmatchable"], strict=True):
        if rows:
            kiln.account.warnings.append(
                f"{rows:,} row(s) of {file} have a question too short to be searched for, so "
                "copies of it stay. If that is unexpected, check the source's `field`."
            )

    def count_hits(verdicts: list[Entry]) -> None:
        hits = map(sum, zip(*(entry.facts["hits"] for entry in verdicts), strict=True))
        kiln.account.details["contamination"] = dict(zip(files, hits, strict=True))

    return Check(lambda piece, data: decontaminate(data, index), count_hits)


def _references(
    kiln: Kiln, recipe: TokenRecipe, sources: Sequence[Source]
) -> dict[str, list[Reference]]:
    """The shards of each file. Their rows are not the run's records, so they are counted apart."""
    account, kiln.account = kiln.account, Account()
    kiln.account.warnings = account.warnings
    try:
        corpus = load_sources(kiln, recipe.model_copy(update={"sources": sources, "limit": None}))
        unread = kiln.account.dropped.total()
    finally:
        kiln.account = account
    files: dict[str, list[Reference]] = {}
    for piece in corpus.pieces:
        reference = Reference(piece.shard, piece.source.field, piece.file)
        files.setdefault(piece.file, []).append(reference)
    names, filled = source_names(sources), {piece.source_index for piece in corpus.pieces}
    if unread:
        raise DataError(f"{unread:,} row(s) of {', '.join(names)} can't be read. Mend them.")
    for index, name in enumerate(names):
        if index not in filled:
            raise DataError(f"There is no row in {name}. Check the source, or leave it out.")
    return files
