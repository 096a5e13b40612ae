"""What each SQL dialect means by a type, where engines disagree. The command's --help reads this without sqlglot."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace


@dataclass(frozen=True, kw_only=True)
class Dialect:
    grammar: str
    """sqlglot's name for it."""
    kinds: Mapping[str, str | None] = field(default_factory=dict)
    """The Iceberg type for each of sqlglot's types that differs from the common meaning. None if there is none."""
    words: Mapping[str, str] = field(default_factory=dict)
    """sqlglot's token for each word that it would take for another type than the engine does."""
    decimal: tuple[int, int] | None = None
    """The precision and scale of a decimal that gives none."""
    digits: Mapping[str, int] = field(default_factory=dict)
    """The digits of a second in each of sqlglot's types that has more than 6 when it gives none."""
    key_is_required: bool = True
    """Whether a primary key implies NOT NULL."""


def _integers(kind: str) -> dict[str, str]:
    return dict.fromkeys(("TINYINT", "SMALLINT", "MEDIUMINT", "INT", "BIGINT"), kind)


OPEN = {"FLOAT", "REAL", "TIMESTAMP", "INT8", "DECIMAL", "BIT"}
"""The types that cannot be read without a dialect."""

STANDARD = Dialect(grammar="", kinds=dict.fromkeys(OPEN))
_HIVE = Dialect(grammar="hive", decimal=(10, 0))
SNOWFLAKE_ICEBERG = Dialect(grammar="snowflake", decimal=(38, 0))
"""In Snowflake's CREATE ICEBERG TABLE, int and long have Iceberg's sizes."""

DIALECTS = {
    "athena": _HIVE,
    "bigquery": Dialect(
        grammar="bigquery", kinds={**_integers("long"), "FLOAT": "double"}, decimal=(38, 9), key_is_required=False
    ),
    "databricks": replace(_HIVE, grammar="databricks"),
    "duckdb": Dialect(grammar="duckdb", decimal=(18, 3)),
    "hive": replace(_HIVE, digits={"TIMESTAMP": 9, "TIMESTAMPLTZ": 9, "TIMESTAMPTZ": 9}),
    "mysql": Dialect(
        grammar="mysql",
        kinds={"SERIAL": "decimal(20,0)", "YEAR": "int"},
        words={"INT8": "BIGINT", "REAL": "DOUBLE", "LONG": "TEXT"},
        decimal=(10, 0),
    ),
    "oracle": Dialect(
        grammar="oracle",
        kinds={**_integers("decimal(38,0)"), "DATE": "timestamp"},
        # Oracle's FLOAT and REAL are decimal numbers with a floating point.
        words={"LONG": "TEXT", **dict.fromkeys(("FLOAT", "REAL", "DOUBLE PRECISION"), "DECFLOAT")},
    ),
    "postgres": Dialect(grammar="postgres"),
    "redshift": Dialect(grammar="redshift", decimal=(18, 0)),
    "snowflake": Dialect(
        grammar="snowflake",
        kinds={**_integers("decimal(38,0)"), "FLOAT": "double"},
        decimal=(38, 0),
        digits=dict.fromkeys(("TIME", "DATETIME", "TIMESTAMP", "TIMESTAMPNTZ", "TIMESTAMPLTZ", "TIMESTAMPTZ"), 9),
    ),
    "spark": replace(_HIVE, grammar="spark"),
    "trino": Dialect(grammar="trino", decimal=(38, 0)),
    "tsql": Dialect(
        grammar="tsql",
        kinds={
            **{"BIT": "boolean", "IMAGE": "binary", "ROWVERSION": "binary"},
            **{"MONEY": "decimal(19,4)", "SMALLMONEY": "decimal(10,4)"},
        },
        words={"FLOAT": "DOUBLE"},
        decimal=(18, 0),
        digits=dict.fromkeys(("TIME", "DATETIME2", "TIMESTAMPTZ"), 7),
    ),
}


def named(name: str | None) -> Dialect:
    return DIALECTS[name] if name else STANDARD
