"""What a model makes of a text: class scores, a perplexity or an embedding.

Each is read from the model's small files, so that a wrong model costs no download of weights.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import orjson

from tokenkiln.base.errors import RecipeError
from tokenkiln.models.model_files import CONFIG
from tokenkiln.records.ragged import Array
from tokenkiln.store.files import read_json

if TYPE_CHECKING:
    from torch import Tensor

Inputs = dict[str, "Tensor"]
Forward = Callable[[Inputs], "Tensor"]
ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
"""The default. To an English encoder, unrelated texts in another script look alike."""
MODULES, PROMPTS = "modules.json", "config_sentence_transformers.json"
# These classify by their first token, so the others can skip what follows the last attention.
_LAST_ATTENTION = {"distilbert": "transformer.layer.{}.sa_layer_norm"} | dict.fromkeys(
    ("bert", "roberta", "xlm-roberta", "camembert", "electra"), "encoder.layer.{}.attention.output"
)


class Head(ABC):
    loader: ClassVar[str]
    prompt = ""
    most_tokens: ClassVar[int] = 8192
    """Read at once by default, however many more the model takes."""

    @abstractmethod
    def forward(self, network: Any) -> Forward:
        """From a batch of windows, padded on the right, to a row of numbers for each."""

    def weight(self, tokens: int) -> int:
        """Of a window in the mean over a long text."""
        return tokens

    def finish(self, means: Array) -> Array:
        return means


@dataclass(frozen=True)
class Classifier(Head):
    """Its logits. They become scores later, so that another label reruns no model."""

    loader = "AutoModelForSequenceClassification"

    def forward(self, network: Any) -> Forward:
        if last := _LAST_ATTENTION.get(network.config.model_type):
            name = last.format(network.config.num_hidden_layers - 1)
            network.base_model.get_submodule(name).register_forward_hook(_first_token)
        return lambda inputs: network(**inputs).logits


def _first_token(module: Any, inputs: Any, states: "Tensor") -> "Tensor":
    return states[:, :1]


@dataclass(frozen=True)
class Perplexity(Head):
    loader = "AutoModelForCausalLM"
    most_tokens = 2048  # its logits take 4 bytes for each token and each entry of the vocabulary

    def forward(self, network: Any) -> Forward:
        from torch import stack
        from torch.nn.functional import cross_entropy

        def losses(inputs: Inputs) -> "Tensor":
            ids, mask = inputs["input_ids"], inputs["attention_mask"]
            logits = network(input_ids=ids, attention_mask=mask).logits
            targets = ids.masked_fill(mask == 0, -100)
            pairs = zip(logits, targets, strict=True)
            return stack([cross_entropy(scores[:-1].float(), to[1:]) for scores, to in pairs])[
                :, None
            ]

        return losses

    def weight(self, tokens: int) -> int:
        return tokens - 1

    def finish(self, means: Array) -> Array:
        return np.exp(means)


@dataclass(frozen=True)
class MeanOfTokens(Head):
    """For an encoder that has none of sentence-transformers' files."""

    loader = "AutoModel"

    def forward(self, network: Any) -> Forward:
        encoder = network.get_encoder() if network.config.is_encoder_decoder else network

        def embed(inputs: Inputs) -> "Tensor":
            states, mask = encoder(**inputs).last_hidden_state.float(), inputs["attention_mask"]
            means: Tensor = (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
            return means

        return embed


@dataclass(frozen=True)
class SentenceEncoder(Head):
    """sentence-transformers loads and runs it."""

    loader = "AutoModel"
    normalizes: bool
    prompt: str = ""
    """The model's default, which goes before each text."""

    def forward(self, network: Any) -> Forward:
        counted = network.preprocess(["a"], prompt=self.prompt or None).get("prompt_length")
        more = {} if counted is None else {"prompt_length": counted}
        return lambda inputs: network(inputs | more)["sentence_embedding"]

    def finish(self, means: Array) -> Array:
        return unit_length(means) if self.normalizes else means


def unit_length(vectors: Array) -> Array:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12))


def config_of(folder: Path, name: str) -> dict[str, Any]:
    if "model_type" not in (config := read_json(folder / CONFIG)):
        raise RecipeError(
            f"The model {name} has no config.json with a model_type. "
            "Set `model` to one in transformers' format."
        )
    if config.get("auto_map"):  # transformers would run its own class of that type in silence
        raise RecipeError(
            f"The model {name} brings its own code, which tokenkiln doesn't run. Choose another. "
            "If transformers' own class is the same, remove `auto_map` from a copy's config.json."
        )
    return config


def scoring_head(folder: Path, name: str) -> Head:
    config = config_of(folder, name)
    architecture = (config.get("architectures") or ["unnamed"])[0]
    if architecture.endswith("ForSequenceClassification"):
        return Classifier()
    sees_images_too = architecture.endswith("ForConditionalGeneration") and "text_config" in config
    if sees_images_too or architecture.endswith(("ForCausalLM", "LMHeadModel")):
        return Perplexity()
    raise RecipeError(
        f"The model {name} ({architecture}) gives no score. Set `model` to a classifier, "
        "a regressor, a reward model or a causal language model; or use `embed`."
    )


def encoding_head(folder: Path, name: str, *, has_prefix: bool = False) -> Head:
    config_of(folder, name)
    if not (folder / MODULES).is_file():
        return MeanOfTokens()
    kinds = [module["type"] for module in orjson.loads((folder / MODULES).read_bytes())]
    settings = read_json(folder / PROMPTS)
    prompt = (settings.get("prompts") or {}).get(settings.get("default_prompt_name")) or ""
    return SentenceEncoder(kinds[-1].endswith(".Normalize"), "" if has_prefix else prompt)
