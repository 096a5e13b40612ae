"""The `local_cloud` fixture. To use it, put `pytest_plugins = ["depot_local.pytest_plugin"]` in conftest.py."""

import os
from collections.abc import Iterator

import pytest

from depot_local import LocalCloud


@pytest.fixture
def local_cloud(monkeypatch: pytest.MonkeyPatch) -> Iterator[LocalCloud]:
    """An empty local AWS and Snowflake. During the test, the process's variables point at them and hold no real key."""
    with LocalCloud() as cloud:
        variables = cloud.env
        for name in os.environ.keys() - variables.keys():
            monkeypatch.delenv(name)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        yield cloud
