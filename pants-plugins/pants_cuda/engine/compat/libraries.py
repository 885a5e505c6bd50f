"""Importing this checks that Pants has the libraries that the plugin needs in its process.

Pants installs them with the plugin's wheel, and newer releases also read the plugin's
`requirements.txt`. That leaves a copy of the source on Pants 2.17.1, which has to be told.
"""

from __future__ import annotations

import json
from importlib.util import find_spec

from pants_cuda.errors import CudaError

LIBRARIES = ("installer", "requests", "webencodings")

if missing := [name for name in LIBRARIES if find_spec(name) is None]:
    raise CudaError(
        f"pants-cuda needs {' and '.join(missing)}. In pants.toml, add to [GLOBAL]:"
        f" plugins = {json.dumps(LIBRARIES)}"
    )
