"""From a recipe's `tokenizer` to a prepared one."""

from pathlib import Path

from tokenkiln.output.publishing import check_before_run
from tokenkiln.tasks.kiln import Kiln
from tokenkiln.token_recipe import TokenRecipe
from tokenkiln.tokenizers.encoder import Tokenizer
from tokenkiln.tokenizers.preparing import preparation


def load_tokenizer(kiln: Kiln, recipe: TokenRecipe) -> Tokenizer:
    spec = recipe.tokenizer
    check_before_run(Path(recipe.output), [Path(spec.path)] if Path(spec.path).exists() else [])
    job = kiln.call("find tokenizer", Path(spec.path).name, preparation, spec)
    return Tokenizer.of(kiln.build(job), spec)
