"""What a call, a warrant and a journal entry are. No I/O, clock, randomness or MCP."""
