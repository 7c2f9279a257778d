"""Starting several workers, and joining those that a launcher has started."""
