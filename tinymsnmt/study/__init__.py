"""Private, except for what `tinymsnmt` exports. Studies, scores and the demo."""
