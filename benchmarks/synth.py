"""Synthesizes one app and prints what it cost: python -m benchmarks.synth WAY COUNT. Linux only, for /proc."""

import importlib
import json
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import aws_cdk as cdk

PER_STACK = 80


def processes(pid: int) -> Iterator[Path]:
    """This process, and the Node processes that jsii started under it."""
    yield Path(f"/proc/{pid}")
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in children.read_text().split():
            yield from processes(int(child))


def cost() -> dict[str, float]:
    ticks = kilobytes = 0
    for process in processes(os.getpid()):
        # User and system time, of the process and of its children that have ended.
        ticks += sum(map(int, (process / "stat").read_text().rpartition(")")[2].split()[11:15]))
        kilobytes += sum(map(int, re.findall(r"VmHWM:\s+(\d+)", (process / "status").read_text())))
    return {"seconds": ticks / os.sysconf("SC_CLK_TCK"), "megabytes": kilobytes / 1024}


def main(way: str, count: int) -> None:
    names = [f"dataset{number}" for number in range(count)]
    with TemporaryDirectory() as folder:
        app = cdk.App(outdir=folder, context={"aws:cdk:bundling-stacks": []})
        stacks = {cdk.Stack(app, f"Stack{at}"): names[at : at + PER_STACK] for at in range(0, count, PER_STACK)}
        importlib.import_module(f"benchmarks.{way}").build(stacks)
        app.synth()
        spent = cost()
        templates = (json.loads(path.read_text()) for path in Path(folder).glob("*.template.json"))
        print(json.dumps({**spent, "resources": sum(len(template["Resources"]) for template in templates)}))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
