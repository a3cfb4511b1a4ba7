"""Reviewed definitions: pins, the lock, and drafts of tiers and effects."""
