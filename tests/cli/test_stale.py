import os

from depot_cli.stale import if_stale


def test_only_a_source_that_is_newer_than_the_assembly_draws_a_warning(tmp_path):
    old = ("cdk.json", "packages/sales.yaml", "cdk.out/manifest.json")
    new = ("depot.lock.json", "cdk.out/tree.json", "env/pyvenv.cfg", "env/lib/a.py", ".git/a.json", "README.md")
    for name in (*old, *new):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        os.utime(path, (1, 1) if name in old else None)
    assert if_stale(tmp_path / "cdk.out") == []

    (tmp_path / "packages/sales.yaml").touch()

    (warning,) = if_stale(tmp_path / "cdk.out")
    assert warning.text.startswith("packages/sales.yaml has changed")
