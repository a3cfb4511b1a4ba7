"""The floor beneath third-party servers: confinement and the egress proxy."""
