"""Private. Scores, similarity, attention pictures, the dictionary and the gradient table."""

__all__: list[str] = []
