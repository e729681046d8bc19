"""datatrove's four MinHash steps, with a worker for each file: FOLDER OUT."""

import sys
from pathlib import Path

from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.dedup.minhash import (
    MinhashConfig,
    MinhashDedupBuckets,
    MinhashDedupCluster,
    MinhashDedupFilter,
    MinhashDedupSignature,
)
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.writers import JsonlWriter

# It has no threshold but its bands. These put it at 0.8, with 120 hashes; the defaults at 0.7.
CONFIG = MinhashConfig(num_buckets=10, hashes_per_bucket=12)

if __name__ == "__main__":
    folder, out = sys.argv[1:]
    files = len(list(Path(folder).iterdir()))
    writer = JsonlWriter(f"{out}/kept", compression=None)
    steps = [
        ([JsonlReader(folder), MinhashDedupSignature(f"{out}/signatures", CONFIG)], files),
        (
            [MinhashDedupBuckets(f"{out}/signatures", f"{out}/pairs", config=CONFIG)],
            CONFIG.num_buckets,
        ),
        ([MinhashDedupCluster(f"{out}/pairs", f"{out}/removed", CONFIG)], 1),
        ([JsonlReader(folder), MinhashDedupFilter(f"{out}/removed"), writer], files),
    ]
    for number, (pipeline, tasks) in enumerate(steps):
        logs = f"{out}/logs/{number}"
        LocalPipelineExecutor(pipeline, tasks, min(tasks, files), logging_dir=logs).run()
