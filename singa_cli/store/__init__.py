"""What is kept on disk: run folders, snapshots' metadata, outputs, and the hub's weights."""
