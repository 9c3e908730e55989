load_from:
  - python_module: rlaif_assets.definitions
