"""The stages. Each loads what it needs, calls the packages below, and returns what is to be saved."""
