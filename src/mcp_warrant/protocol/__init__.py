"""The only importer of the MCP SDK: fronts, upstreams and the bridge between eras."""
