"""Recipes as people write them, and the errors that they get."""

import re

import pytest
import yaml

from tokenkiln import RecipeError
from tokenkiln.base.recipe_files import read_recipe
from tokenkiln.cli.recipe_options import load_flow
from tokenkiln.cli.starter import starter_recipe
from tokenkiln.recipes.catalog import FLOWS, find_flow

RECIPE = "flow: pretrain\nsources: [data/*.jsonl]\ntokenizer: openai-community/gpt2\noutput: out\n"


@pytest.fixture
def parse(tmp_path):
    def parse(text, *overrides):
        path = tmp_path / "recipe.yaml"
        path.write_text(text)
        return load_flow(path, read_recipe(path, overrides))[1]

    return parse


def test_relative_paths_start_at_the_recipe_and_hub_names_stay(parse, tmp_path):
    recipe = parse(RECIPE)
    assert recipe.sources[0].path == str(tmp_path / "data/*.jsonl")
    assert (recipe.output, recipe.tokenizer.path) == (
        str(tmp_path / "out"),
        "openai-community/gpt2",
    )
    (tmp_path / "mine").mkdir()
    assert parse(RECIPE, "tokenizer=mine").tokenizer.path == str(tmp_path / "mine")


def test_scalars_mean_what_their_key_needs(parse):
    recipe = parse(RECIPE + "eos: no\nseed: 010\nreplace: {no: 007}\nlimit: null\n")
    assert (recipe.eos, recipe.seed, recipe.replace, recipe.limit) == (
        False,
        10,
        {"no": "007"},
        None,
    )


def test_set_reaches_into_lists_and_short_forms(parse):
    recipe = parse(RECIPE, "sources.0.repeat=2", "tokenizer.pad_token_id=0", "formats=[hf, npy]")
    assert (recipe.sources[0].repeat, recipe.tokenizer.pad_token_id) == (2, 0)
    assert recipe.formats == ["hf", "npy"]


@pytest.mark.parametrize(
    ("text", "overrides", "message"),
    [
        (RECIPE + "sede: 1", [], "unknown key 'sede'. Did you mean 'seed'"),
        (RECIPE, ["sources.0.feild=a"], r"sources\.0: unknown key 'feild'. Did you mean 'field'"),
        (RECIPE, ["test_fraction=2"], "test_fraction: .*less than 1.*'2'"),
        (RECIPE, ["flow=pretrian"], "Did you mean 'pretrain'"),
        (RECIPE, ["sources.3.path=a"], "not a position"),
        (RECIPE, ["formats=hf"], "formats: .*in brackets"),
        (RECIPE, [r"sources.0.delimiter=\t"], "delimiter: .*double quotes"),
        (RECIPE, ["seed"], "key.path=value"),
        (RECIPE + "output: again", [], "line 5: .*twice"),
        ("flow: pretrain\nsources: *.jsonl", [], "line 2: not valid YAML"),
        ("flow: pretrain", [], "sources: this key is required"),
        ("", [], "tokenkiln init"),
    ],
)
def test_a_wrong_recipe_names_the_place_and_the_remedy(parse, text, overrides, message):
    with pytest.raises(RecipeError, match=message):
        parse(text, *overrides)


@pytest.mark.parametrize("flow", FLOWS)
def test_init_prints_a_valid_recipe_that_mentions_every_key(parse, flow):
    model = find_flow(flow)[1]
    text = starter_recipe(flow, model)
    assert yaml.safe_load(text)["flow"] == flow
    assert isinstance(parse(text), model)
    assert isinstance(parse(re.sub("# (run|schedule): ", r"\1: ", text)), model)
    assert all(
        f"{name}:" in text and field.description for name, field in model.model_fields.items()
    )
