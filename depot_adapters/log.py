"""JSON log lines. Pass chosen fields only: an event holds a signed URL, and a login holds a key."""

import json

from depot_core.steps import Step
from depot_core.stored.properties import Identity


def log(message: str, *, level: str = "INFO", **fields: object) -> None:
    # The line's end is part of the one write, so that two threads' lines stay apart.
    print(json.dumps({"level": level, "message": message, **fields}, default=str) + "\n", end="", flush=True)


def log_step(dataset: Identity, step: Step) -> None:
    said = step.describe()
    log("step", dataset=dataset.alias, kind=said.kind, object=said.object, summary=said.summary)
