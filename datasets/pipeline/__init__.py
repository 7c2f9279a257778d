"""From a source's examples to splits and batches."""
