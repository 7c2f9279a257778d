"""Every op that a device implements. Beside each is the function that adds it, which is its shape rule."""
