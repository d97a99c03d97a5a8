"""Private. `compare`: the first paper's whole study, from a corpus to its table."""

__all__: list[str] = []
