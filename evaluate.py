"""The same as `uomtnet evaluate`. Run with --help for the settings."""

import sys

from uomtnet.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["evaluate", *sys.argv[1:]]))
