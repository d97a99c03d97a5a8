"""Private. Whole models: layers called in order, and their backward passes in reverse."""

__all__: list[str] = []
