name: agent-service # The service follows the current release of the suite with this name.
dataset: cases.yaml
warehouse: sample://tpch

engines: # The service knows a release by these names.
  legacy: {type: mcp, url: &url "http://127.0.0.1:${AGENT_PORT:-8000}/mcp", engine: legacy}
  deep: {type: mcp, url: *url, engine: deep}

gate:
  baseline: legacy
  candidate: deep
  min_cases: 6 # Enough to show the loop. A real release should rest on the default of 50, or more.
