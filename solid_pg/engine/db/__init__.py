"""One database protocol, its two adapters, and the writing of SQL."""
