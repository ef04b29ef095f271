import sys

from vyre.cli import main

if __name__ == "__main__":
    sys.exit(main())
