"""What users touch: operators, methods, ufuncs, indexing, protocols, and the dispatch of NumPy's functions."""
