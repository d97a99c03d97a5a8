"""Private. Experiments and checks that are built on the rest of the package."""

__all__: list[str] = []
