"""What each operation means, written once as an expansion into IR primitives."""
