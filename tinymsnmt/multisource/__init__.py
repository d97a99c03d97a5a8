"""Private. The ways to translate from several sources, one module each."""

from tinymsnmt.multisource import concat, multi_encoder, pooled

METHODS = {"concat": concat, "multi-encoder": multi_encoder, "pooled": pooled}  # to train
