"""Python imports this at its start when the folder is on PYTHONPATH. A worker's processes come from its fork server."""

import sys

if any("multiprocessing.forkserver" in argument for argument in sys.orig_argv):
    import traps

    traps.install()
