"""Data that crosses to NumPy, to other libraries, and back."""
