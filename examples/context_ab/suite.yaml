# Does a coding agent fix more bugs when it can read the team's handbook?
name: context_ab
dataset: tasks
repeats: 3
concurrency: 4
timeout_seconds: 600

engines:
  agent:
    type: command
    command:
      - ${AGENT:-claude}
      - --print
      - --output-format=json
      - --permission-mode=acceptEdits
      - --allowedTools=mcp__handbook
      - --strict-mcp-config
      - --mcp-config={config_dir}/mcp/{context}.json
    matrix:
      context: [none, handbook]
    env:
      ANTHROPIC_API_KEY: ${ANTHROPIC_API_KEY}
      EXAMPLE_DIR: "{config_dir}"  # mcp/handbook.json finds its server by this.
    depends_on: [handbook_server.py, handbook.md]
    answer:
      error: is_error && (result || subtype)
      text: result
      cost: total_cost_usd
      input_tokens: sum(usage.[input_tokens, cache_creation_input_tokens, cache_read_input_tokens][])
      output_tokens: usage.output_tokens

scorers:
  - type: tests
    command: [python3, -m, unittest]
    timeout_seconds: 60
  - type: judge
    provider: anthropic
    model: ${JUDGE_MODEL}
    api_key: ${ANTHROPIC_API_KEY}
    rubric_file: rubric.md
