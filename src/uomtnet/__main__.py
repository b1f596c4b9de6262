import sys

from uomtnet.cli.main import main

sys.exit(main())
