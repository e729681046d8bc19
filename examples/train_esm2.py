"""Masked-LM training of ESM-2 on proteins, on any number of ranks, with checkpoints.

    torchrun --nproc-per-node 2 --master-addr 127.0.0.1 examples/train_esm2.py proteins.parquet

The data is a Parquet file with a `sequence` column, or a prepared data set. Run it again with more
`--steps`, on any number of ranks, and it goes on at the next record.
"""

import argparse
import os
from pathlib import Path

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from transformers import AutoModelForMaskedLM

from tokenkiln.loaders import RawText, bshd_loader


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data")
    parser.add_argument("--model", default="facebook/esm2_t6_8M_UR50D")
    parser.add_argument("--steps", type=int, default=10)
    parser.add_argument("--micro-batch-size", type=int, default=4)
    parser.add_argument("--max-seq-length", type=int, default=256)
    parser.add_argument("--checkpoint", type=Path, default=Path(__file__).parent / "out/esm2.pt")
    return parser.parse_args()


def main(given: argparse.Namespace, device: torch.device) -> None:
    source = given.data
    if source.endswith(".parquet"):
        files = {"path": "parquet", "data_files": source}
        source = RawText(files, column="sequence", tokenizer=given.model)
    # Padded, because the token dropout of transformers' ESM works on whole rows.
    loader = bshd_loader(
        source,
        micro_batch_size=given.micro_batch_size,
        max_seq_length=given.max_seq_length,
        objective="mlm",
    )
    model = AutoModelForMaskedLM.from_pretrained(given.model).to(device).train()
    parallel = DistributedDataParallel(model, find_unused_parameters=True)  # the contact head
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
    stateful, step = {"model": model, "optimizer": optimizer, "loader": loader}, 0
    if given.checkpoint.exists():
        saved = torch.load(given.checkpoint, map_location=device)
        step = saved["step"]
        for name, part in stateful.items():
            part.load_state_dict(saved[name])

    while step < given.steps:
        for batch in loader:
            loss = parallel(**{name: value.to(device) for name, value in batch.items()}).loss
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            step += 1
            if dist.get_rank() == 0:
                print(f"epoch {loader.epoch}  step {step}  loss {loss.item():.3f}", flush=True)
            if step == given.steps:
                break
        else:
            loader.set_epoch(loader.epoch + 1)

    if dist.get_rank() == 0:  # one rank's loader state serves them all
        given.checkpoint.parent.mkdir(parents=True, exist_ok=True)
        draft = given.checkpoint.with_suffix(".partial")
        torch.save(
            {name: part.state_dict() for name, part in stateful.items()} | {"step": step}, draft
        )
        draft.replace(given.checkpoint)


if __name__ == "__main__":
    given = arguments()
    if has_cuda := torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("nccl" if has_cuda else "gloo")
    try:
        main(given, torch.device("cuda" if has_cuda else "cpu"))
    finally:
        dist.destroy_process_group()
