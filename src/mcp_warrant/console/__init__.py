"""The local web page for approvals, the timeline and halt."""
