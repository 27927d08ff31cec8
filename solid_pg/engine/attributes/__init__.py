"""Columns with metrics: choosing them, sampling them, and giving them coordinates."""
