"""Job events in, and start messages out."""
