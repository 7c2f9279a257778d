"""Builds the training step and the inference graph, and drives them over batches."""
