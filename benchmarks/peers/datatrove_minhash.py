"""datatrove's four MinHash steps, with their defaults and a worker for each file: FOLDER OUT."""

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

if __name__ == "__main__":
    folder, out = sys.argv[1:]
    files = len(list(Path(folder).iterdir()))
    writer = JsonlWriter(f"{out}/kept", compression=None)
    steps = [
        ([JsonlReader(folder), MinhashDedupSignature(f"{out}/signatures")], files),
        ([MinhashDedupBuckets(f"{out}/signatures", f"{out}/pairs")], MinhashConfig().num_buckets),
        ([MinhashDedupCluster(f"{out}/pairs", f"{out}/removed")], 1),
        ([JsonlReader(folder), MinhashDedupFilter(f"{out}/removed"), writer], files),
    ]
    for number, (pipeline, tasks) in enumerate(steps):
        logs = f"{out}/logs/{number}"
        LocalPipelineExecutor(pipeline, tasks, min(tasks, files), logging_dir=logs).run()
