"""`depot check`: compares the app with the lock file."""

from dataclasses import asdict
from pathlib import Path

from depot_cli import changes, lock
from depot_cli.assembly import App
from depot_cli.output import FINDINGS, FINE, Line, Report, count
from depot_runtime.core.errors import DepotError


def run(app: App, path: Path, *, accept: bool) -> Report:
    locked, declared = lock.read(path), lock.of(app.datasets)
    if locked is None and not accept:
        raise DepotError(str(path), "there is no lock file", fix="run `depot check --accept`, and commit the file")
    findings = changes.findings(locked.datasets, declared.datasets) if locked else []
    if accept:
        lock.write(path, declared)

    lines = []
    for finding in findings:
        text = f'{"Accepted: " if accept else ""}dataset "{finding.dataset}" in {finding.stack}: {finding.problem}.'
        lines += [Line(text, "yellow")] if accept else [Line(text, "red"), Line(f"  Fix: {finding.fix}")]
    if accept:
        lines.append(Line(f"Wrote {path} with {count(len(declared.datasets), 'dataset')}. Commit it.", "green"))
    elif findings:
        lines.append(Line(f"{count(len(findings), 'finding')}. If all of it is meant, run `depot check --accept`."))
    else:
        lines.append(Line(f"No risky change in {count(len(declared.datasets), 'dataset')}.", "green"))
        if locked != declared:
            lines.append(Line(f"{path} is behind the app. Run `depot check --accept`, so that what is new is checked."))
    document = {
        "findings": [asdict(finding) for finding in findings],
        "accepted": accept,
        "lock_is_current": accept or locked == declared,
    }
    return Report(document, lines, FINDINGS if findings and not accept else FINE)
