"""Values, ops, and the passes that turn a net into a planned list of nodes."""
