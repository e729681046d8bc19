"""The steps that the chat flows share."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tokenkiln.chat.encode.examples import Examples, TrainOn
from tokenkiln.chat.encode.packing import pack, windows
from tokenkiln.chat.encode.split_groups import EARLIER, Regrouped, regroup
from tokenkiln.chat.encode.stage import Length, extract, tokenize
from tokenkiln.chat.encode.too_long import OTHERS, all_but_long
from tokenkiln.chat.encode.trainer_drops import Refusal, screen
from tokenkiln.chat.encode.warnings import chat_warnings
from tokenkiln.chat.templates.export import SETTINGS_FILES, export_tokenizer, standalone_source
from tokenkiln.chat.templates.rendering import ChatFormat
from tokenkiln.chat.templates.stage import NAMED_TEMPLATES, TEMPLATE_FILE, chat_format, preparation
from tokenkiln.formats.chat_export import ChatExport
from tokenkiln.formats.export import FORMATS
from tokenkiln.output.atomic_swap import check_before_run
from tokenkiln.recipes.chat_flows import ChatRecipe
from tokenkiln.records.external_sort import EncodedShard
from tokenkiln.records.spans import Span
from tokenkiln.records.tables import Table
from tokenkiln.records.views import View
from tokenkiln.sources.corpus import Corpus, Piece
from tokenkiln.sources.row_reader import chat_reader_of
from tokenkiln.steps.dedup.pairs import part_count
from tokenkiln.steps.step import Encoded
from tokenkiln.store.stages import Job
from tokenkiln.store.workspace import Entry
from tokenkiln.tasks.encode import encode_records
from tokenkiln.tasks.engine.kiln import Kiln
from tokenkiln.tasks.publish.assemble import Product
from tokenkiln.tasks.reading_summary import note_tallies
from tokenkiln.tasks.shuffle import Shuffle, shuffle_records
from tokenkiln.tasks.steps import build_each, build_layers
from tokenkiln.tasks.tokenizer import load_tokenizer
from tokenkiln.tasks.write_tokens import write_formats
from tokenkiln.tokenizers.encoder import Tokenizer

STAGES = (
    *("tokenizer", "template", "load", "tokenize", "extract"),
    *("count", "sort", "shuffle", "to_npy", "survey", "publish"),
)
_MEASURED_TOKENS = 2**16  # a row of more turns than this could take hours to render


@dataclass(frozen=True)
class ChatTokenizer:
    tokenizer: Tokenizer
    """Its files hold the template in use."""
    format: ChatFormat
    end_token: str | None
    """What ends an answer, where that is not the tokenizer's end token."""


@dataclass(frozen=True)
class ChatEncoding:
    """The jobs that make a chat flow's records of a piece."""

    recipe: ChatRecipe
    format: ChatFormat
    train_on: TrainOn = "assistant"
    truncate: bool = False

    def examples(self, piece: Piece) -> Examples:
        return Examples(chat_reader_of(piece.view, piece.chat), self.train_on)

    def tokens(self, piece: Piece) -> Job:
        return self._tokenize(piece, _content(piece), Length(self.recipe.max_tokens, self.truncate))

    def refusals(self, piece: Piece) -> list[Refusal]:
        declared = filter(None, (FORMATS[name].refusal for name in self.recipe.formats))
        return [each for each in declared if each.bears_on(self.examples(piece))]

    def screen(self, piece: Piece) -> Job:
        return screen(_content(piece), self.examples(piece), self.format, self.refusals(piece))

    def lines(self, piece: Piece) -> Job:
        kept = piece.kept_columns
        columns = None if kept is None else [*piece.view.content_columns, *kept]
        return extract(piece.view.for_encoding(columns, None), self.examples(piece).reader, kept)

    def for_steps(self, kiln: Kiln, pieces: Sequence[Piece], *, to_measure: bool) -> list[Encoded]:
        tables = build_each(kiln, pieces, self.tokens)
        is_screened = pieces and self.refusals(pieces[0])
        screens = build_each(kiln, pieces, self.screen) if is_screened else []
        long = self._long_records(kiln, pieces, tables) if to_measure else {}
        return [
            Encoded([table, *([long[at]] if at in long else [])], [table, *screens[at : at + 1]])
            for at, table in enumerate(tables)
        ]

    def _long_records(
        self, kiln: Kiln, pieces: Sequence[Piece], tables: Sequence[Entry]
    ) -> dict[int, Entry]:
        """Tables of the rows that are too long, by the number of each piece that has any."""
        chosen = [at for at, table in enumerate(tables) if "too_long" in table.facts["dropped"]]
        views = {at: _content(pieces[at]) for at in chosen}
        others = kiln.build_all(all_but_long(views[at], tables[at]) for at in chosen)
        length = Length(max(4 * self.recipe.max_tokens, _MEASURED_TOKENS))
        jobs = []
        for (at, view), entry in zip(views.items(), others, strict=True):
            only_long = replace(view, verdicts=(*view.verdicts, entry.file(OTHERS)))
            job = self._tokenize(pieces[at], only_long, length)
            jobs.append(job.of_step("measure_long", "").about(pieces[at].label))
        return dict(zip(chosen, kiln.build_all(jobs), strict=True))

    def _tokenize(self, piece: Piece, view: View, length: Length) -> Job:
        return tokenize(view, piece.split_by, self.examples(piece), self.format, length)


def _content(piece: Piece) -> View:
    return piece.view.for_encoding(piece.view.content_columns, piece.split_by)


@dataclass(frozen=True)
class Chats:
    """Each split's records, encoded and in their final order."""

    splits: dict[str, Span]
    needs: frozenset[str]
    """What it took to render them, beside the template."""
    corpus: Corpus
    shuffle: Shuffle
    """Their order before any packing."""


def load_chat_tokenizer(kiln: Kiln, recipe: ChatRecipe) -> ChatTokenizer:
    tokenizer = load_tokenizer(kiln, recipe)
    variables, ordinary = recipe.template_variables, recipe.tokenizer.tokens
    job = preparation(recipe.chat_template, variables, tokenizer, ordinary)
    if recipe.chat_template and Path(recipe.chat_template).is_file():
        check_before_run(Path(recipe.output), [Path(recipe.chat_template)])
    prepared = kiln.build(job)
    kiln.account.note(prepared)
    files = {n: file for n, file in tokenizer.files.items() if not n.startswith(NAMED_TEMPLATES)}
    files[TEMPLATE_FILE] = prepared.file(TEMPLATE_FILE)
    chat = chat_format(job, prepared, drop_unsupported=recipe.unsupported == "drop")
    end_token = None if recipe.tokenizer.names_its_end else prepared.facts["end_token"]
    return ChatTokenizer(replace(tokenizer, files=files), chat, end_token)


def exported_tokenizer(
    kiln: Kiln,
    recipe: ChatRecipe,
    chat: ChatTokenizer,
    needs: Collection[str] = (),
    *,
    in_rows: bool = False,
) -> Tokenizer:
    """The tokenizer with which a trainer or a server renders and stops as the data does."""
    tokenizer = replace(chat.tokenizer, files=chat.tokenizer.files | chat.tokenizer.with_own_class)
    template, variables = chat.format.template, recipe.template_variables
    end = (
        None
        if chat.end_token is None
        else (chat.end_token, chat.format.controls.ids[chat.end_token])
    )
    if end and "eos_token" in template.variables:
        variables = variables | {"eos_token": template.variables["eos_token"]}
    source = standalone_source(template, variables, needs, in_rows=in_rows)
    if source == template.source and not end:
        return tokenizer
    settings = {name: tokenizer.files[name] for name in SETTINGS_FILES if name in tokenizer.files}
    files = kiln.build(export_tokenizer(source, settings, end).about("tokenizer")).files()
    facts = tokenizer.facts | ({"eos_token_id": end[1]} if end else {})
    return replace(tokenizer, files=tokenizer.files | files, facts=facts)


def order_chats(kiln: Kiln, corpus: Corpus, encoding: ChatEncoding) -> Chats:
    recipe = encoding.recipe
    shards = encode_records(kiln, recipe, corpus, encoding.tokens, encoding.lines)
    facts = [shard.table.entry.facts for shard in shards]
    note_tallies(kiln.account, recipe, corpus.pieces, facts)
    if encoding.refusals(corpus.pieces[0]):
        build_layers(kiln, corpus, encoding.screen)
        kiln.account.check(recipe.max_bad_fraction)
        pairs = zip(shards, corpus.pieces, strict=True)
        shards = [replace(shard, verdicts=piece.view.verdicts) for shard, piece in pairs]
    kiln.account.warnings += chat_warnings(
        kiln.account.details["chat"], kiln.account.counts.dropped
    )
    if recipe.held_out_splits:
        shards = _with_continuations(kiln, shards)
    needs = frozenset(name for of_shard in facts for name in of_shard["needs"])
    shuffle = shuffle_records(kiln, recipe, corpus, shards)
    return Chats(shuffle.splits, needs, corpus, shuffle)


def _with_continuations(kiln: Kiln, shards: list[EncodedShard]) -> list[EncodedShard]:
    if not any(EARLIER in shard.table.entry.checksums for shard in shards):
        return shards
    bare = [replace(shard, repeat=1, data=None) for shard in shards]
    count = part_count(sum(len(shard.table) for shard in shards))
    parts = kiln.build_all(regroup(bare, at, count).about(f"part {at}") for at in range(count))
    moved = {index for part in parts for index in part.facts["shards"]}
    return [
        replace(shard, table=Regrouped(shard.table.entry, shard.index, tuple(parts)))
        if shard.index in moved
        else shard
        for shard in shards
    ]


def pack_records(kiln: Kiln, chats: Chats, capacity: int) -> Chats:
    packed = dict(chats.splits)
    for split, records in chats.splits.items():
        if len(records):
            jobs = (pack(window, capacity).about(split) for window in windows(records))
            entries = kiln.build_all(jobs)
            packed[split] = Span.of(list(map(Table, entries)))
            packs = sum(entry.facts["packs"] for entry in entries)
            filled = round(records.total("tokens") / (packs * capacity), 4)
            kiln.account.details.setdefault("packing", {})[split] = {"packs": packs, "fill": filled}
    return replace(chats, splits=packed)


def write_chats(
    kiln: Kiln, recipe: ChatRecipe, kind: str, chats: Chats, chat: ChatTokenizer
) -> Product:
    in_rows = kind == "prompts" and "trl" in recipe.formats
    export = ChatExport(
        kind,
        chats.splits,
        exported_tokenizer(kiln, recipe, chat, chats.needs, in_rows=in_rows),
        recipe.files_per_split,
        keep_columns=recipe.keep_columns,
        template=chat.format.template,
        variables=recipe.template_variables,
    )
    return write_formats(kiln, chats.corpus, chats.shuffle, export, recipe.formats)
