"""Servers built on the public API alone."""
