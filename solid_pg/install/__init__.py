"""Putting the extension and the package into a server."""
