"""`python -m pants_cuda.cli` is the `pants-cuda` command."""

import sys

from pants_cuda.cli.main import main

sys.exit(main())
