"""The kinds of block."""

from typing import Annotated, Any

from prefect.blocks.core import Block
from prefect.types import SecretDict
from pydantic import AfterValidator, BeforeValidator, Field


def _credentials(example: str = "HF_TOKEN") -> Any:
    return Field(
        default_factory=lambda: SecretDict({}),
        title="Credentials",
        description="Environment variables to set while a run lasts, such as "
        f'{{"{example}": "..."}}. They are stored encrypted.',
    )


def _how_to_use(line: str) -> str:
    """The UI shows only a snippet that is fenced as Python, and fills in the name only once."""
    return f"```python\n# In a recipe, or in that field of a run's form:\n{line}\n```"


# Not `str | None`, which the UI would show as two tabs. A block may hold a null all the same.
_Text = Annotated[
    str, BeforeValidator(lambda text: "" if text is None else text), AfterValidator(str.strip)
]


class WorkspaceBlock(Block):
    """Where tokenkiln's cache lives, and the credentials for sources and outputs."""

    _block_type_name = "Tokenkiln Workspace"
    _block_type_slug = "tokenkiln-workspace"
    _code_example = _how_to_use("run: {workspace: block://BLOCK_NAME}")

    path: _Text = Field(
        default="",
        title="Location",
        description="An absolute path, s3://BUCKET/PREFIX or gs://BUCKET/PREFIX. "
        "Default: under TOKENKILN_HOME.",
    )
    credentials: SecretDict = _credentials()


class TokenizerBlock(Block):
    """A tokenizer that several tokenkiln recipes share."""

    _block_type_name = "Tokenkiln Tokenizer"
    _block_type_slug = "tokenkiln-tokenizer"
    _code_example = _how_to_use("tokenizer: block://BLOCK_NAME")

    path: _Text = Field(title="Path", description="A hub name, an absolute path or a URL.")
    settings: dict[str, Any] = Field(
        default_factory=dict,
        title="Settings",
        description='Other keys of a recipe\'s `tokenizer`, such as {"pad_token_id": 0}.',
    )
    credentials: SecretDict = _credentials()


class TranslatorBlock(Block):
    """A translation model that several tokenkiln recipes share."""

    _block_type_name = "Tokenkiln Translator"
    _block_type_slug = "tokenkiln-translator"
    _code_example = _how_to_use("model: block://BLOCK_NAME")

    model: _Text = Field(title="Model", description="A hub name or an absolute path.")
    settings: dict[str, Any] = Field(
        default_factory=dict,
        title="Settings",
        description='Other keys of a `translate` recipe, such as {"devices": ["cuda:0"]}.',
    )
    credentials: SecretDict = _credentials()


class EndpointBlock(Block):
    """A server of OpenAI's protocol, and its key, for tokenkiln's `generate` and `translate`."""

    _block_type_name = "Tokenkiln Endpoint"
    _block_type_slug = "tokenkiln-endpoint"
    _code_example = _how_to_use("endpoint: block://BLOCK_NAME")

    endpoint: _Text = Field(title="Endpoint", description="Such as http://127.0.0.1:8000/v1.")
    credentials: SecretDict = _credentials("OPENAI_API_KEY")


class ComputeBlock(Block):
    """A Dask cluster for tokenkiln: one that is running, or one to start for each run."""

    _block_type_name = "Tokenkiln Compute"
    _block_type_slug = "tokenkiln-compute"
    _code_example = _how_to_use("run: {cluster: block://BLOCK_NAME}")

    address: _Text = Field(
        default="", title="Address", description="Of a running scheduler: tcp://10.0.0.5:8786."
    )
    cluster_class: _Text = Field(
        default="",
        title="Cluster class",
        description="In place of an address, what starts one: dask_jobqueue.SLURMCluster.",
    )
    cluster_kwargs: dict[str, Any] = Field(
        default_factory=dict, title="Cluster arguments", description="For the cluster class."
    )
    adapt_kwargs: dict[str, Any] = Field(
        default_factory=dict,
        title="Adaptive scaling",
        description='Arguments of the cluster\'s `adapt`, such as {"maximum": 32}.',
    )
    workers: int | None = Field(
        default=None,
        gt=0,
        title="Workers",
        description="How many tasks work at once. With no cluster, they work on the run's machine.",
    )


BLOCK_TYPES = (WorkspaceBlock, TokenizerBlock, TranslatorBlock, EndpointBlock, ComputeBlock)
