#!/bin/sh
# Register the blocks and the deployments, then work for the pool. Each step is safe to repeat.
set -eu
project="$(dirname "$0")/.."
prefect --no-prompt work-pool create tokenkiln --type process --overwrite
prefect --no-prompt block register --module tokenkiln.blocks
prefect --no-prompt deploy --all --prefect-file "$project/deployments/prefect.yaml"
exec prefect worker start --pool tokenkiln --limit "${TOKENKILN_RUNS_AT_ONCE:-2}"
