"""A small CRM. Serve it with `python -m mcp_warrant.examples.crm FOLDER`."""
