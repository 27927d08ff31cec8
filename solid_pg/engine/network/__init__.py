"""Training networks, and generating `solid_embed` and `solid_impute`."""
