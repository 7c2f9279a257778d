"""Text tables: their rows, their cells, and the numbers, dates and categories in those."""
