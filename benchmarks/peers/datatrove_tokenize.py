"""datatrove's DocumentTokenizer, shuffled, with a worker for each file: FOLDER TOKENIZER OUT."""

import sys
from pathlib import Path

from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.tokens import DocumentTokenizer

if __name__ == "__main__":
    folder, tokenizer, out = sys.argv[1:]
    files = len(list(Path(folder).iterdir()))
    pipeline = [
        JsonlReader(folder),
        DocumentTokenizer(
            f"{out}/tokens", tokenizer_name_or_path=tokenizer, eos_token="<|endoftext|>"
        ),
    ]
    LocalPipelineExecutor(pipeline, tasks=files, workers=files, logging_dir=f"{out}/logs").run()
