"""Private, except for what `tinymsnmt` exports. From a corpus to a model folder."""
