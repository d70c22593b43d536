"""``python -m bayesnet_mlc`` runs the command line."""

import sys

from bayesnet_mlc.cli import main

if __name__ == "__main__":
    sys.exit(main())
