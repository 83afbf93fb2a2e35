"""`python -m driftlab.tools` is the `driftlab` command."""

from .cli import main

if __name__ == "__main__":
    main()
