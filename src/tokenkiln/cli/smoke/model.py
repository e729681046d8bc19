"""The small GPT-NeoX that `smoke-train` trains."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch
from transformers import GPTNeoXConfig, GPTNeoXForCausalLM

from tokenkiln.base.errors import DataError
from tokenkiln.cli.smoke.token_blocks import POSITIONS, BlockSource

_LEARNING_RATE = 1e-3
_MEASURED_BLOCKS = 4


class SmokeModel:
    """A new model, with the vocabulary and special ids of a manifest's `tokenizer`."""

    def __init__(
        self, tokenizer: Mapping[str, Any], splits: dict[str, BlockSource], seed: int
    ) -> None:
        config = GPTNeoXConfig(
            vocab_size=tokenizer.get("model_vocab_size", tokenizer["vocab_size"]),
            hidden_size=256,
            num_hidden_layers=6,
            num_attention_heads=8,
            intermediate_size=1024,
            max_position_embeddings=POSITIONS,
            tie_word_embeddings=False,
            use_cache=False,
            **{key: tokenizer[key] for key in ("bos_token_id", "eos_token_id", "pad_token_id")},
        )
        torch.manual_seed(seed)
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        self.model = GPTNeoXForCausalLM(config).to(self._device)
        self._optimizer = torch.optim.AdamW(self.model.parameters(), lr=_LEARNING_RATE)
        self._training = next(iter(splits.values()))
        self._splits, self._random = splits, np.random.default_rng(seed)

    @property
    def description(self) -> dict[str, Any]:
        return {
            "parameters": self.model.num_parameters(),
            "vocab_size": self.model.config.vocab_size,
            "block_tokens": len(self._training[0]),
            "device": self._device,
        }

    def step(self, batch_size: int) -> float:
        """Learn from blocks drawn at random, and give their loss."""
        blocks = self._training
        self.model.train()
        loss = self._loss(blocks, self._random.integers(len(blocks), size=batch_size).tolist())
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
        self._optimizer.step()
        self._optimizer.zero_grad()
        return float(loss.item())

    def losses(self) -> dict[str, float]:
        """Each split's loss on the same few blocks every time, so that two calls compare."""
        self.model.eval()
        losses = {}
        with torch.no_grad():
            for name, blocks in self._splits.items():
                count = min(len(blocks), _MEASURED_BLOCKS)
                spread = ([number * len(blocks) // count] for number in range(count))
                losses[name] = sum(self._loss(blocks, one).item() for one in spread) / count
        return losses

    def _loss(self, blocks: BlockSource, positions: Iterable[int]) -> Any:
        batch = np.stack([blocks[position] for position in positions]).astype(np.int64)
        if batch.max() >= self.model.config.vocab_size:
            raise DataError(
                f"The id {batch.max():,} is beyond the manifest's vocabulary. "
                "Check the data set with `tokenkiln verify`."
            )
        ids = torch.from_numpy(batch).to(self._device)
        return self.model(input_ids=ids, labels=ids).loss
