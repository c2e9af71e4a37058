# The Dagster instance: SQLite storage in the Dagster home, and nothing sent anywhere.
# `eval-pipeline run` and `eval-pipeline ui` copy this file into a Dagster home that has none.
telemetry:
  enabled: false
nux:
  enabled: false

# What an agent prints can hold keys, so it is not captured.
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager
