# RECSYS_STUDY names the study to load (default: the demo), and RECSYS_STORE its store.
load_from:
  - python_module:
      module_name: recsys_pipeline.definitions
      location_name: recsys
