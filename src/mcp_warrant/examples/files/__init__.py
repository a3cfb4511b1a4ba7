"""Files in a private folder. Serve them with `python -m mcp_warrant.examples.files FOLDER`."""
