"""Run as a script: four real ranks over gloo, which try every case and write what they saw.

They are forked after the imports, which would cost each of them several seconds.
"""

import json
import multiprocessing
import pickle
import sys
from datetime import timedelta
from pathlib import Path

import datasets  # noqa: F401
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from transformers import AutoTokenizer, PreTrainedTokenizerFast  # noqa: F401

from tests.loader_kit import listed, saved
from tokenkiln import TokenkilnError
from tokenkiln.loaders import bshd_loader, cp_loader, thd_loader


def observe(source, shape, settings):
    try:
        if shape is None:
            loader = (thd_loader if "token_budget" in settings else bshd_loader)(source, **settings)
        else:
            loader = cp_loader(source, mesh=shape, **settings)
        batches, states = [], []
        for batch in loader:
            batches += listed([batch])
            states.append(saved(loader))
    except (TokenkilnError, ValueError) as error:
        return {"error": str(error)}
    seen = {"batches": batches, "remainder": loader.counts.remainder, "resumed": {}}
    for step in sorted({1, len(states) // 2 + 1, len(states)}):
        loader.load_state_dict(states[step - 1])
        seen["resumed"][step] = listed(loader)
    return seen


def rank_main(folder, rank):
    store = dist.FileStore(str(folder / "store"), 4)
    dist.init_process_group(
        "gloo", store=store, rank=rank, world_size=4, timeout=timedelta(seconds=180)
    )
    meshes, results = {None: None}, {}
    for name, (source, shape, settings) in pickle.loads((folder / "cases").read_bytes()).items():
        if shape not in meshes:
            meshes[shape] = init_device_mesh("cpu", shape, mesh_dim_names=("dp", "cp", "tp"))
        results[name] = observe(source, meshes[shape], settings)
    (folder / f"rank-{rank}.json").write_text(json.dumps(results))
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    fork = multiprocessing.get_context("fork")
    ranks = [fork.Process(target=rank_main, args=(Path(sys.argv[1]), rank)) for rank in range(4)]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join()
    sys.exit(any(process.exitcode for process in ranks))
