"""Photos in class folders, or listed with their labels in a CSV."""
