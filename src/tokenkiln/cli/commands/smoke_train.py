"""`tokenkiln smoke-train`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from tokenkiln.base.errors import DataError, require_extra


def register(app: typer.Typer) -> None:
    app.command()(smoke_train)


def smoke_train(
    dataset: Annotated[Path, typer.Argument(metavar="DATASET")],
    steps: Annotated[int, typer.Option(min=1, metavar="N", help="Training steps.")] = 20,
    batch_size: Annotated[int, typer.Option(min=1, metavar="N", help="Blocks in a step.")] = 1,
    block_tokens: Annotated[
        int | None,
        typer.Option(
            min=2, max=2048, metavar="N", help="Tokens in a block. Default: the recipe's."
        ),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**63, metavar="N", help="Of the weights.")] = 42,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Train a small GPT-NeoX for a few steps, to show that a data set can be learnt."""
    from tokenkiln.cli.smoke.token_blocks import blocks_of
    from tokenkiln.output.dataset import open_dataset

    opened = open_dataset(dataset)
    splits = blocks_of(opened, block_tokens)
    require_extra("loaders", "torch")
    from tokenkiln.cli.smoke.model import SmokeModel

    trial = SmokeModel(opened.manifest["tokenizer"], splits, seed)
    before = trial.losses()
    for step in range(1, steps + 1):
        typer.echo(f"step {step}/{steps}: loss {trial.step(batch_size):.3f}", err=True)
    after = trial.losses()
    losses = {split: {"before": before[split], "after": after[split]} for split in before}
    if as_json:
        print(json.dumps(trial.description | {"steps": steps, "loss": losses}))
    else:
        print(", ".join(f"{name} {value}" for name, value in trial.description.items()))
        for split in before:
            print(f"{split} loss: {before[split]:.3f} -> {after[split]:.3f}")
        if "test" not in before:
            print("test loss: none, for want of a test split. Set the recipe's `test_fraction`.")
    if not after[trained := next(iter(splits))] < before[trained]:
        raise DataError(
            f"The {trained} loss on {dataset} did not fall. Try more --steps, and look at the "
            "records with `tokenkiln inspect`."
        )
