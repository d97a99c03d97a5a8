"""Private, except for what `tinymsnmt` exports. Studies, scores, pictures and the demo."""

__all__: list[str] = []
