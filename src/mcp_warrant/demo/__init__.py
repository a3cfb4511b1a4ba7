"""Narrated runs against real servers, which check each step that they show."""
