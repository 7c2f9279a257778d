"""Named nets."""
