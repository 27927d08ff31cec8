"""Fitting a similarity model, and generating `solid_dist`."""
