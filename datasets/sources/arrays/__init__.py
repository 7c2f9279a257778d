"""The reader of `.npz` files."""
