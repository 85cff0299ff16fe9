"""What families build on: their contract, list making, recency, shared base classes and users' classes."""
