"""A backend for tests, loaded before ours. It makes Pants look like a release that has moved on."""

import dataclasses
import os

from pants.backend.python.goals import repl
from pants.core.goals import test
from pants.engine.fs import Workspace
from pants.engine.internals.scheduler import Scheduler
from pants.engine.process import Process

with open(os.environ["PROCESS_FIELDS"], "w") as file:
    print(*(field.name for field in dataclasses.fields(Process)), file=file)

_write = Workspace.write_digest
Workspace.write_digest = lambda self, digest, **renamed: _write(self, digest, **renamed)
del test._format_test_summary
del Scheduler.invalidate_files
repl.renamed = vars(repl).pop("create_ipython_repl_request")
