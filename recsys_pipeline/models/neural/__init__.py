"""The neural families. Modules here import torch, except `config`, `recommender` and `sequences`."""
