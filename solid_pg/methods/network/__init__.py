"""The networks that fill gaps and draw maps."""
