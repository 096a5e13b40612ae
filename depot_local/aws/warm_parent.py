"""Imported only by the process that Python workers are forked from."""

import gc

from depot_local.aws import python_worker

python_worker.warm_up()
# A collection in a worker would otherwise touch, and so copy, every page that it shares with this process.
gc.freeze()
