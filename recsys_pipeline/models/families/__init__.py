"""One module or folder for each family of recommenders, and nothing else. `models.registry` lists them."""
