"""The same as `uomtnet train`. Run with --help for the settings."""

import sys

from uomtnet.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
