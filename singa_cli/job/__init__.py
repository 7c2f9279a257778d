"""Job files: reading, merging and checking them, and describing what they may hold."""
