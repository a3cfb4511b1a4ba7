"""The journal, warrants and approvals, on SQLite or PostgreSQL."""
