"""`python -m lazyarr script.py`"""

from lazyarr.interop.runner import main

if __name__ == "__main__":
    main()
