"""The array type, and how NumPy's semantics map onto the graph."""
