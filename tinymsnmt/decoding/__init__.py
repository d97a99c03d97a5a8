"""Private, except for what `tinymsnmt` exports. From a trained model to translations."""
