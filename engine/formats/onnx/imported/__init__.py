"""Import from ONNX. `reader` makes a `Program` of a file, and `lowering` adds that to one of our graphs."""
