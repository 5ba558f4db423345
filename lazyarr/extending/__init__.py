"""What users add to the compiler. Each name loads on first use."""

from lazyarr.core.context import limits

limits.extended = True
