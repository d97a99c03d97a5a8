"""Private. The model folder, which training writes and decoding reads."""

__all__: list[str] = []
