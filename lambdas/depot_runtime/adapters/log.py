"""JSON log lines. Pass chosen fields only: an event holds a signed URL, and a login holds a key."""

import json


def log(message: str, *, level: str = "INFO", **fields: object) -> None:
    print(json.dumps({"level": level, "message": message, **fields}, default=str), flush=True)
