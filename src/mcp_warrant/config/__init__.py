"""The operator's warrant.yaml."""
