load_from:
  - python_module:
      module_name: eval_pipeline.definitions
      location_name: eval_pipeline
