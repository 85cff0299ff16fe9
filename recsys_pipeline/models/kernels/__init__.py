"""Vector code and solvers. They take arrays, and know no family."""
