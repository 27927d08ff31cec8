"""Many queries at once: neighbours, one-to-one matches and duplicates."""
