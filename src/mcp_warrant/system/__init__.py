"""Every call that differs between operating systems."""
