import sys

from vyre_conform.cli import main

if __name__ == "__main__":
    sys.exit(main())
