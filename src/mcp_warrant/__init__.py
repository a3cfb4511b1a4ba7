"""A trusted host for MCP tool calls."""
