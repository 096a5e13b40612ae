"""Real engines against the local AWS. These tests run only when this folder is named, as `make test-engines` does."""

from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.engines import clients
from tests.engines.lake import Lake

HERE = Path(__file__).parent.resolve()


def pytest_ignore_collect(config):
    named = (config.invocation_params.dir / argument.partition("::")[0] for argument in config.args)
    return None if any(path.resolve().is_relative_to(HERE) for path in named) else True


@pytest.fixture(scope="session", params=["s3tables"])
def lake(request, _running_rig, tmp_path_factory):
    """The deployed datasets. From here on, the process's AWS variables are those of the role that writes."""
    rig = _running_rig
    rig.reset()
    made = Lake(rig, request.param, tmp_path_factory.mktemp(request.param))
    made.deploy()
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {"aws_endpoint_url": rig.url, **rig.credentials(made.writer)}.items():
            patch.setenv(name.upper(), value)
        yield made


@pytest.fixture(scope="session")
def spark(lake):
    with ExitStack() as cleanup:
        yield clients.Spark(lake, cleanup)


@pytest.fixture(scope="session")
def trino(lake):
    with ExitStack() as cleanup:
        yield clients.Trino(lake, cleanup)


@pytest.fixture
def engines(lake, spark, trino):
    return {"spark": spark, "trino": trino, "duckdb": clients.DuckDB(lake), "pyiceberg": clients.PyIceberg(lake)}
