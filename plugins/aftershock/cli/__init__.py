"""The `aftershock` command."""
