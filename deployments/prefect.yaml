# Deployments for a work pool whose workers have tokenkiln installed. See docs/reference/service.md.
#
#   export TOKENKILN_DATA=/srv/data    # relative paths start here, on the workers
#   prefect work-pool create tokenkiln --type process
#   prefect block register --module tokenkiln.blocks
#   prefect deploy --all --prefect-file deployments/prefect.yaml
#   prefect worker start --pool tokenkiln
name: tokenkiln

pull:
  - prefect.deployments.steps.set_working_directory:
      directory: "{{ $TOKENKILN_DATA }}"

definitions:
  common: &common
    work_pool: {name: tokenkiln}
    tags: [tokenkiln]
    enforce_parameter_schema: false # the flows check their recipes, and take short forms too
  files: &files [{path: data/*.jsonl}]
  chats: &chats
    sources: [{path: data/chats.jsonl}]
    tokenizer: &instruct {path: HuggingFaceTB/SmolLM2-135M-Instruct}
  pairs: &pairs
    sources: [{path: data/pairs.jsonl}]
    tokenizer: *instruct

deployments:
  - <<: *common
    name: default
    entrypoint: tokenkiln.flows.curation.curate
    parameters:
      recipe: {sources: *files, output: out/curate}

  - <<: *common
    name: default
    entrypoint: tokenkiln.flows.pretraining.pretrain
    parameters:
      recipe: {sources: *files, tokenizer: {path: openai-community/gpt2}, output: out/pretrain}

  - <<: *common
    name: default
    entrypoint: tokenkiln.flows.supervised.sft
    parameters:
      recipe: {<<: *chats, output: out/sft}

  - <<: *common
    name: default
    entrypoint: tokenkiln.flows.preference_pairs.preference
    parameters:
      recipe: {<<: *pairs, output: out/preference}

  - <<: *common
    name: default
    entrypoint: tokenkiln.flows.unpaired_labels.unpaired
    parameters:
      recipe: {<<: *pairs, output: out/unpaired}

  - <<: *common
    name: default
    entrypoint: tokenkiln.flows.rl_prompts.prompts
    parameters:
      recipe: {<<: *chats, output: out/prompts}

  - <<: *common
    name: default
    entrypoint: tokenkiln.flows.whole_curriculum.curriculum
    parameters:
      recipe:
        conversations: [{path: data/chats.jsonl, sft_fraction: 0.5}]
        tokenizer: *instruct
        output: out/curriculum

  - <<: *common
    name: default
    entrypoint: tokenkiln.flows.translation.translate
    parameters:
      recipe: {sources: *files, target_language: sk, output: out/translate}

  - <<: *common
    name: default
    entrypoint: tokenkiln.flows.tokenizer_training.train_tokenizer
    parameters:
      recipe: {sources: *files, output: out/train-tokenizer}

  - <<: *common
    name: default
    entrypoint: tokenkiln.flows.several_recipes.pipeline
    parameters:
      recipe:
        recipes:
          - {flow: curate, sources: *files, steps: [dedup], output: out/clean}
          - {flow: train-tokenizer, sources: [out/clean], output: out/clean-tokenizer}
          - {flow: pretrain, sources: [out/clean], tokenizer: out/clean-tokenizer, output: out/clean-tokens}

  # The two jobs below are examples, so their schedules are off. Edit one, then set `active: true`.
  - <<: *common
    name: wikipedia-monthly
    entrypoint: tokenkiln.flows.pretraining.pretrain
    description: The newest Finnish Wikipedia dump, each month.
    concurrency_limit: 1
    schedules: [{slug: monthly, cron: 0 3 7 * *, timezone: UTC, active: false}]
    parameters:
      recipe:
        sources: [{wikipedia: fi, date: latest}]
        tokenizer: {path: openai-community/gpt2}
        output: out/wikipedia-fi
        keep_versions: 2
        max_shrink: 0.1

  - <<: *common
    name: folder-nightly
    entrypoint: tokenkiln.flows.pretraining.pretrain
    description: A folder or a bucket, each night.
    concurrency_limit: 1
    schedules: [{slug: nightly, cron: 0 2 * * *, timezone: UTC, active: false}]
    parameters:
      recipe:
        sources: [{path: corpus}] # or s3://BUCKET/corpus, gs://BUCKET/corpus
        tokenizer: {path: openai-community/gpt2}
        output: out/corpus
        keep_versions: 3
        max_shrink: 0.2
