"""What spans the three parts: refits, maintenance, transfer and schema changes."""
