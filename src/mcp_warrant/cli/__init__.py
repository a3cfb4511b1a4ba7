"""The mcp-warrant command."""
