"""Online experiments: who is in which arm, what they did, and what that shows. It knows no recommender."""
