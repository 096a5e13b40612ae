"""Runs in Spark's environment. It reads a statement from each line, and writes the rows or the error on a line."""

import json
import os
import sys

# Java inherits the standard output, so the answers take a copy of it, and all else goes to the log.
answers = os.fdopen(os.dup(1), "w", buffering=1)
os.dup2(2, 1)

from pyspark.sql import SparkSession  # noqa: E402

session = SparkSession.builder.getOrCreate()
for line in sys.stdin:
    try:
        # Spark would otherwise keep a table's metadata for 30 seconds, and miss the other engines' commits.
        statement, fresh = json.loads(line)
        for table in fresh:
            session.sql(f"REFRESH TABLE {table}")
        answer = {"rows": [list(row) for row in session.sql(statement).collect()]}
    except Exception as error:
        answer = {"error": str(error)}
    print(json.dumps(answer, default=str), file=answers)
