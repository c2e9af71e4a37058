name: tpch
description: >-
  Does an agent that runs and repairs its SQL beat a one-shot prompt? Questions and gold are model-written.
dataset: cases.yaml
warehouse: sample://tpch
concurrency: 1 # The recordings come from a server that takes one request at a time.
timeout_seconds: 300

# Unless `live` is set, each engine replays what it once answered. `eval-pipeline demo --endpoint URL` sets it.
engines:
  one_shot:
    type: model
    base_url: &endpoint http://127.0.0.1:8080/v1
    api_key: &key ${MODEL_API_KEY:-}
    prompts: &prompts {system: system.md, user: user.md}
    params: &params {model: granite-3.3-2b-instruct, temperature: 0, max_tokens: 200}
    replay: recordings/one_shot.jsonl
  repairing:
    type: python
    target: repairing_agent:answer
    warehouse: true
    prompts: *prompts
    params: {<<: *params, endpoint: *endpoint, api_key: *key}
    replay: recordings/repairing.jsonl

checks:
  min_gold_coverage: 1
  required_tags:
    simple_filter: 4
    categorical: 4
    large_categorical: 4
    join: 4
    per_capita: 4
    temporal: 4
    anti_join: 4
    ratio: 4
    temporal_latest: 4
    deduplication: 4

gate: {baseline: one_shot, candidate: repairing}
