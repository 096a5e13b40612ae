"""Each engine, set up with what `depot connect` prints. `insert` and `select` take DuckDB's SQL in all of them."""

import json
import os
import shlex
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import duckdb
import pyarrow
import requests
import sqlglot

from tests.engines import installed, processes


class EngineError(Exception):
    """Spark or Trino refused a statement."""


class SqlEngine:
    def insert(self, table, row):
        self.on(table, f"INSERT INTO {table} VALUES ({row})")

    def select(self, columns, table, where="true"):
        """The rows as text, sorted."""
        return _text(self.on(table, f"SELECT {columns} FROM {table} WHERE {where}"))

    def on(self, table, statement):
        """Runs a statement on the table's latest commit."""
        return self.sql(sqlglot.transpile(statement, read="duckdb", write=self.dialect)[0], table)


def _text(rows):
    return sorted(" ".join(map(str, row)) for row in rows)


def spark_command(lake):
    """The printed command, confined to loopback, and its environment."""
    _, *options = shlex.split(lake.connect("spark").replace("\\\n", ""))
    if jars := installed.spark_jars():
        at = options.index("--packages")
        options[at : at + 2] = "--driver-class-path", os.pathsep.join(map(str, jars))
    local = ("driver.host=127.0.0.1", "driver.bindAddress=127.0.0.1", "ui.enabled=false", "sql.shuffle.partitions=1")
    options += ["--master", "local[1]", "--driver-java-options", " ".join(processes.JAVA_OPTIONS)]
    options += [word for setting in (*local, f"local.dir={lake.folder}") for word in ("--conf", f"spark.{setting}")]
    environment = {**os.environ, "SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": str(installed.program("python"))}
    environment["PYSPARK_DRIVER_PYTHON"] = environment["PYSPARK_PYTHON"]
    environment["JAVA_HOME"] = str(installed.java_home())
    environment.pop("SPARK_HOME", None)
    return [installed.program("spark-sql"), *options], environment


class Spark(SqlEngine):
    """One session with the printed options, since each start of `spark-sql` takes many seconds."""

    dialect = "spark"

    def __init__(self, lake, cleanup):
        (_, *options), environment = spark_command(lake)
        self._log = lake.folder / "spark.log"
        self._process = processes.start(
            cleanup,
            [installed.program("python"), Path(__file__).with_name("spark_worker.py")],
            env={**environment, "PYSPARK_SUBMIT_ARGS": shlex.join([*options, "pyspark-shell"])},
            cwd=lake.folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=cleanup.enter_context(self._log.open("w")),
            text=True,
        )
        self.sql("SELECT 1")

    def sql(self, statement, *fresh):
        print(json.dumps([statement, fresh]), file=self._process.stdin, flush=True)
        line = self._process.stdout.readline()
        assert line, (
            f"Spark has ended. If it could not download, set DEPOT_SPARK_JARS.\n{self._log.read_text()[-3000:]}"
        )
        answer = json.loads(line)
        if "error" in answer:
            raise EngineError(answer["error"][:2000])
        return answer["rows"]


class Trino(SqlEngine):
    """Trino 434 cannot sign. It gets the printed file without the last three lines, and a relay signs for it."""

    dialect = "trino"

    def __init__(self, lake, cleanup):
        home, self._schema = installed.trino_home(), lake.namespace
        lines = lake.connect("trino").splitlines()
        printed = dict(line.split("=", 1) for line in lines[1:])
        uri, service = printed["iceberg.rest-catalog.uri"], printed["iceberg.rest-catalog.signing-name"]
        origin = uri.removesuffix("/iceberg")
        relay = processes.signing_relay(cleanup, origin, service, printed["s3.region"])
        folder = lake.folder / "trino"
        for name in ("etc/catalog", "plugin"):
            (folder / name).mkdir(parents=True)
        (folder / "plugin/iceberg").symlink_to(home / "plugin/iceberg")
        (folder / "etc/catalog/depot.properties").write_text("\n".join(lines[:-3]).replace(uri, f"{relay}/iceberg"))
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self._url = f"http://127.0.0.1:{port}"
        (folder / "etc/config.properties").write_text(
            "node.environment=test\nnode.bind-ip=127.0.0.1\nnode.internal-address=127.0.0.1\n"
            f"http-server.http.port={port}\ndiscovery.uri={self._url}\nweb-ui.enabled=false\n"
        )
        options = [*processes.JAVA_OPTIONS, "-Xmx2g", "-Dconfig=etc/config.properties"]
        command = [installed.java_home() / "bin/java", *options, "-cp", f"{home}/lib/*", "io.trino.server.TrinoServer"]
        log = folder / "server.log"
        output = cleanup.enter_context(log.open("w"))
        process = processes.start(cleanup, command, cwd=folder, stdout=output, stderr=output)
        deadline = time.monotonic() + 600
        while "SERVER STARTED" not in log.read_text() or not self._has_a_node():
            assert process.poll() is None, f"Trino has ended:\n{log.read_text()[-3000:]}"
            assert time.monotonic() < deadline, f"Trino does not start:\n{log.read_text()[-3000:]}"
            time.sleep(0.5)

    def _has_a_node(self):
        """It takes queries some seconds before it has a node to run them on."""
        with suppress(EngineError):
            return self.sql("SELECT count(*) FROM plain WHERE id > random()")
        return None

    def sql(self, statement, *_fresh):
        headers = {"X-Trino-User": "test", "X-Trino-Catalog": "depot", "X-Trino-Schema": self._schema}
        page, rows = requests.post(f"{self._url}/v1/statement", statement, headers=headers, timeout=120).json(), []
        while "nextUri" in page:
            page = requests.get(page["nextUri"], headers=headers, timeout=120).json()
            rows += page.get("data", [])
        if "error" in page:
            causes, failure = [], page["error"]["failureInfo"]
            while failure:
                causes.append(f"{failure['type']}: {failure.get('message')}")
                failure = failure.get("cause")
            raise EngineError("\n".join(causes))
        return rows


class DuckDB(SqlEngine):
    dialect = "duckdb"

    def __init__(self, lake):
        self._connection = duckdb.connect(config=installed.duckdb_config(lake.folder))
        self._connection.execute(lake.connect("duckdb"))

    def sql(self, statement, *_fresh):
        return self._connection.execute(statement).fetchall()


class PyIceberg:
    """PyIceberg writes, reads and filters. A plain DuckDB only turns SQL into Arrow, and Arrow into columns."""

    def __init__(self, lake):
        names = {}
        exec(lake.connect("pyiceberg"), names)
        self.load = lambda table: names["catalog"].load_table((names["namespace"], table))

    def insert(self, table, row):
        loaded = self.load(table)
        schema = loaded.schema().as_arrow()
        loaded.append(pyarrow.table(duckdb.sql(f"VALUES ({row})")).rename_columns(schema.names).cast(schema))

    def select(self, columns, table, where="true"):
        return _text(duckdb.from_arrow(self.load(table).scan(where).to_arrow()).select(columns).fetchall())
