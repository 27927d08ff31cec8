"""Building an index, and generating `solid_knn` and the triggers."""
