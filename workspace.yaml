# Loads the suites that EVAL_PIPELINE_SUITES names, or else the bundled one.
load_from:
  - python_module:
      module_name: eval_pipeline.definitions
      location_name: eval_pipeline
      working_directory: .
