"""The config files of MCP clients, for install and uninstall."""
