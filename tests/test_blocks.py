"""Blocks, saved on a real server and named from recipes."""

import json
import uuid

import pytest
from prefect import get_client
from prefect.client.schemas.actions import BlockDocumentCreate, BlockSchemaCreate

from tests.support import FIXTURES, documents, write_jsonl
from tokenkiln.base.errors import RecipeError
from tokenkiln.base.validation import validate
from tokenkiln.blocks import EndpointBlock, TokenizerBlock, TranslatorBlock
from tokenkiln.blocks.saved import BLOCK_TYPES
from tokenkiln.flows import PretrainRecipe, RunOptions, pretrain
from tokenkiln.recipes.catalog import find_flow
from tokenkiln.tasks.engine.block_references import resolve_recipe
from tokenkiln.tasks.engine.connection import connected

pytestmark = pytest.mark.usefixtures("server")


def saved(block):
    with connected():
        block.save(name := uuid.uuid4().hex)
    return f"block://{name}"


def resolved(flow, **values):
    return resolve_recipe(validate(find_flow(flow)[1], {"sources": ["a"], "output": "o"} | values))


def test_a_recipes_own_settings_win_over_a_translator_blocks():
    settings = {"beams": 3, "batch_tokens": 777}
    block = TranslatorBlock(model="org/model", settings=settings, credentials={"HF_TOKEN": "t"})
    recipe, credentials = resolved("translate", model=saved(block), target_language="sk", beams=2)
    assert (recipe.model, recipe.beams, recipe.batch_tokens) == ("org/model", 2, 777)
    assert credentials == {"HF_TOKEN": "t"}


def test_a_wrong_setting_in_a_block_names_the_block():
    name = saved(TokenizerBlock(path="org/model", settings={"pad_tokenid": 0}))
    with pytest.raises(RecipeError, match=f"{name}.*Did you mean 'pad_token_id'"):
        resolved("pretrain", tokenizer=name)


def test_an_endpoint_block_gives_a_step_its_address_and_the_run_its_key():
    def generating(key):
        block = EndpointBlock(endpoint="http://127.0.0.1:9/", credentials={"OPENAI_API_KEY": key})
        return {"generate": {"model": "m", "endpoint": saved(block), "prompt": "Hi"}}

    recipe, credentials = resolved("curate", sources=[{"path": "a", "steps": [generating("k")]}])
    assert recipe.sources[0].steps[0].endpoint == "http://127.0.0.1:9/v1"
    assert credentials == {"OPENAI_API_KEY": "k"}
    with pytest.raises(RecipeError, match="differ in OPENAI_API_KEY"):
        resolved("curate", steps=[generating("one"), generating("two")])


@pytest.mark.parametrize("file", ["released-blocks.json", "release-0.2.0/blocks.json"])
def test_blocks_that_a_release_saved_load_and_run(project, tiny_tokenizer, file):
    name, schemas = uuid.uuid4().hex, json.loads((FIXTURES / file).read_text())
    data = {
        "tokenkiln-endpoint": {"endpoint": "http://127.0.0.1:8000/v1"},
        "tokenkiln-workspace": {"path": str(project.workspace), "credentials": {"A_KEY": "k"}},
        "tokenkiln-tokenizer": {"path": str(tiny_tokenizer), "settings": {"pad_token_id": 7}},
        "tokenkiln-translator": {"model": "org/model", "settings": {"beams": 3}},
        "tokenkiln-compute": {"workers": 1},
    }
    with connected(), get_client(sync_client=True) as client:
        for block in BLOCK_TYPES:
            block.register_type_and_schema()
        for slug, fields in schemas.items():
            kind = client.read_block_type_by_slug(slug).id
            schema = client.create_block_schema(
                BlockSchemaCreate(fields=fields, block_type_id=kind)
            )
            document = {"block_type_id": kind, "block_schema_id": schema.id, "data": data[slug]}
            client.create_block_document(BlockDocumentCreate(name=name, **document))
    named = f"block://{name}"
    assert resolved("translate", model=named, target_language="sk")[0].beams == 3
    source = write_jsonl(project.folder / "a.jsonl", documents(5))
    recipe = PretrainRecipe(sources=[source], tokenizer=named, output=project.out)
    assert pretrain(recipe, RunOptions(workspace=named, cluster=named)).records.kept == 5
    manifest = json.loads((project.out / "manifest.json").read_text())
    assert manifest["tokenizer"]["pad_token_id"] == 7 and project.entries("tokenize")
