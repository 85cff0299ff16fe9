"""F1."""

from recsys_pipeline.metrics.metric import CreditMetric

F1 = CreditMetric("f1", "The harmonic mean of precision and recall.", "2 h / (n + k)", lambda n, k: 2 / (n + k))
