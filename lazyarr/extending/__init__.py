"""What users add to the compiler. Each name loads on first use."""
