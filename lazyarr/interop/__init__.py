"""Ways in for code that was written for NumPy, numexpr or Dask."""
