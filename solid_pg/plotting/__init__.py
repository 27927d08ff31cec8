"""Pictures of a table: its map and its correlations."""
