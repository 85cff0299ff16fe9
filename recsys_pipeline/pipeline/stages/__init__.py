"""How each result is built. A stage imports results, and never another stage."""
