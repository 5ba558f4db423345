"""Turns operations into nodes. The core records the plain cases itself."""
