"""Which of a project's files are secret, and keeping their values out of traffic."""
