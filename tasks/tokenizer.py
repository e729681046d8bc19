"""From a recipe's `tokenizer` to a prepared one."""

from pathlib import Path

from tokenkiln.base.settings import is_url
from tokenkiln.output.atomic_swap import check_before_run
from tokenkiln.recipes.token_flows import TokenRecipe
from tokenkiln.remote.urls import file_name
from tokenkiln.store.files import FileRef
from tokenkiln.tasks.engine.kiln import Kiln
from tokenkiln.tokenizers.encoder import Tokenizer
from tokenkiln.tokenizers.find import locate_remote
from tokenkiln.tokenizers.spec import TokenizerSpec
from tokenkiln.tokenizers.stage import preparation


def load_tokenizer(kiln: Kiln, recipe: TokenRecipe) -> Tokenizer:
    return load_named_tokenizer(kiln, recipe.tokenizer, recipe.output)


def load_named_tokenizer(kiln: Kiln, spec: TokenizerSpec, output: str) -> Tokenizer:
    if is_url(spec.path):
        job = preparation(spec, _fetch(kiln, spec))
    else:
        check_before_run(Path(output), [Path(spec.path)] if Path(spec.path).exists() else [])
        job = kiln.call("find tokenizer", file_name(spec.name), preparation, spec)
    prepared = kiln.build(job)
    kiln.account.note(prepared)
    return Tokenizer.of(prepared, spec)


def _fetch(kiln: Kiln, spec: TokenizerSpec) -> dict[str, FileRef]:
    from tokenkiln.remote.downloading import DOWNLOADED, Landing, download

    files = kiln.call("find tokenizer", file_name(spec.name), locate_remote, spec)
    landing = Landing(kiln.workspace.root)
    entries = kiln.build_all(
        download(file, landing).about(file_name(file.name)) for file in files.values()
    )
    return {name: entry.file(DOWNLOADED) for name, entry in zip(files, entries, strict=True)}
