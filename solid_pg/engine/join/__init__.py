"""`solid_join` and `solid_duplicates`."""
