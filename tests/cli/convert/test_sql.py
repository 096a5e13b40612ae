"""`depot convert` on SQL."""

import pytest

from tests.cli.convert.converting import SAMPLES, convert
from tests.docs.pages import ROOT, blocks


@pytest.fixture
def sql(tmp_path):
    def converted(text, dialect=None):
        (file := tmp_path / "tables.sql").write_text(text, encoding="utf-8")
        return convert(file, *["--dialect", dialect] * bool(dialect))

    return converted


def test_tpch_converts_whole_without_a_dialect():
    found = convert(SAMPLES / "tpch.ddl")

    assert (found.code, len(found.tables), sum(len(each["columns"]) for each in found.tables.values())) == (0, 8, 61)
    assert found.tables["region"] == {"columns": {"r_regionkey": "int!", "r_name": "string!", "r_comment": "string"}}
    lines = found.tables["lineitem"]
    assert (lines["columns"]["l_tax"], lines["columns"]["l_shipdate"]) == ("decimal(15,2)!", "date!")
    assert lines["identifier_fields"] == ["l_linenumber", "l_orderkey"]
    assert 'Lower-cased in table "REGION": REGION, R_REGIONKEY, R_NAME, R_COMMENT\n' in found.stderr


def test_a_postgres_dump_loses_only_the_columns_whose_types_iceberg_lacks():
    found = convert(SAMPLES / "postgres.sql")

    assert found.tables == {
        "customers": {
            "description": 'People who buy; it\'s "all" of them',
            "columns": {
                **{"id": "long!", "fullname": "string!", "mail": "string!", "nick": "string"},
                **{
                    "home": "struct<city:string,zip:int>",
                    "tags": "list<string>",
                    "joined": "timestamptz!",
                    "order": "int",
                },
            },
            "column_descriptions": {"fullname": "First\nand last, as in café"},
            "identifier_fields": ["id"],
        },
        "orders": {
            "columns": {"id": "long!", "placed": "timestamp!", "total": "decimal(12,2)", "tax": "decimal(12,2)"}
        },
        "log": {"columns": {"at": "time"}},
        "login": {"columns": {"at": "time!", "who": "string"}},
    }
    assert (found.code, [line.split('"')[3] for line in found.left_out]) == (1, ["mood", "flags", "extra"])
    assert "      # extra: jsonb  # Left out: jsonb has no Iceberg form.\n" in found.stdout
    assert "its partitioning by RANGE(placed) has no Iceberg form" in found.stderr


def test_hives_partition_columns_become_columns_that_partition_the_table(sql):
    found = sql(
        """CREATE EXTERNAL TABLE `web.events` (`id` bigint COMMENT 'The id', m map<string,array<struct<A:int>>>)
        COMMENT 'Clicks' PARTITIONED BY (`DT` string COMMENT 'The day', region string)
        CLUSTERED BY (id) INTO 8 BUCKETS ROW FORMAT SERDE 'a.B' WITH SERDEPROPERTIES ('separatorChar'=';')
        STORED AS INPUTFORMAT 'a.C' OUTPUTFORMAT 'a.D' LOCATION 's3://b/e' TBLPROPERTIES ('lastDdlTime'='1');
        ALTER TABLE web.events ADD PARTITION (dt='1', region='x');""",
        "hive",
    )

    assert found.code == 0
    assert found.tables["events"] == {
        "description": "Clicks",
        "columns": {"id": "long", "m": "map<string,list<struct<a:int>>>", "dt": "string", "region": "string"},
        "column_descriptions": {"id": "The id", "dt": "The day"},
        "partition_by": ["dt", "region"],
    }
    assert "its CLUSTERED BY is not kept" in found.stderr


MEANINGS = {
    None: {
        **dict.fromkeys(("timestamp", "float", "real", "int8", "decimal")),
        **{"double precision": "double", "timestamp with time zone": "timestamptz", "float(24)": "float"},
    },
    "athena": {"timestamp": "timestamp", "float": "float", "decimal": "decimal(10,0)"},
    "bigquery": {
        **{"int": "long", "timestamp": "timestamptz", "datetime": "timestamp", "numeric": "decimal(38,9)"},
        **{"float64": "double", "bytes": "binary", "bignumeric": None},
    },
    "databricks": {"timestamp": "timestamptz", "variant": None},
    "duckdb": {"int8": "long", "float": "float", "ubigint": "decimal(20,0)", "int[]": "list<int>", "hugeint": None},
    "hive": {"timestamp": "timestamp"},
    "mysql": {
        "int(11) unsigned": "long",
        "real": "double",
        "timestamp": "timestamptz",
        "enum('a')": None,
        **{"int(10) zerofill": "long", "bigint zerofill": "decimal(20,0)", "int unsigned zerofill": "long"},
        **{"varchar(5) character set binary": "binary", "text collate `binary`": "binary", "char(2) binary": "string"},
    },
    "oracle": {"date": "timestamp", "number(*,2)": "decimal(38,2)", "raw(16)": "binary", "number": None, "float": None},
    "postgres": {
        **{"int8": "long", "float": "double", "real": "float", "serial": "int!", "timestamp": "timestamp"},
        **dict.fromkeys(("numeric", "numeric(40,2)", "time with time zone", "interval", "money")),
    },
    "redshift": {"float": "double", "numeric": "decimal(18,0)", "super": None},
    "snowflake": {
        "float": "double",
        "int": "decimal(38,0)",
        "timestamp_ltz(6)": "timestamptz",
        **{
            "timestamp_ltz": "timestamptz",
            "timestamp": "timestamp",
            "time": "time",
            "time(9)": None,
            "time(3)": "time",
        },
        "timestamp(9)": "timestamp_ns",
    },
    "spark": {"timestamp": "timestamptz", "timestamp_ntz": "timestamp", "struct<a:byte not null>": "struct<a:int!>"},
    "trino": {"real": "float", "row(a int, b array(varchar))": "struct<a:int,b:list<string>>", "timestamp(12)": None},
    "tsql": {
        "[float]": "double",
        "bit": "boolean",
        "timestamp": "binary",
        "nvarchar(max)": "string",
        **{"datetime2": "timestamp", "[datetime2](7)": "timestamp_ns", "datetime2(6)": "timestamp"},
        **{"datetimeoffset": "timestamptz", "datetime": "timestamp", "time": "time", "time(0)": "time"},
    },
}


@pytest.mark.parametrize("dialect", MEANINGS)
def test_the_dialect_decides_what_a_type_means_and_none_is_guessed(sql, dialect):
    meanings = MEANINGS[dialect]

    found = sql(f"CREATE TABLE t ({', '.join(f'c{n} {each}' for n, each in enumerate(meanings))})", dialect)

    assert {each: found.tables["t"]["columns"].get(f"c{n}") for n, each in enumerate(meanings)} == meanings
    assert (found.code, len(found.left_out)) == (None in meanings.values(), [*meanings.values()].count(None))


@pytest.mark.parametrize(
    ("dialect", "clauses", "settings"),
    [
        (
            "spark",
            "USING iceberg PARTITIONED BY (days(ts), bucket(16, id), s.id)",
            {"partition_by": ["day(ts)", "bucket(16,id)", "s.id"]},
        ),
        ("athena", "PARTITIONED BY (hour(`ts`), truncate(3, id))", {"partition_by": ["hour(ts)", "truncate(3,id)"]}),
        (
            "bigquery",
            'PARTITION BY DATE(ts) OPTIONS(description="D")',
            {"partition_by": ["day(ts)"], "description": "D"},
        ),
        (
            "trino",
            "WITH (partitioning = ARRAY['bucket(id, 4)'], sorted_by = ARRAY['id DESC'])",
            {"partition_by": ["bucket(4,id)"], "sort_by": ["id desc"]},
        ),
        ("mysql", "ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COMMENT='D'", {"description": "D"}),
        ("oracle", "SEGMENT CREATION IMMEDIATE PCTFREE 10", {}),
    ],
)
def test_what_follows_the_columns_is_kept_if_iceberg_has_it(sql, dialect, clauses, settings):
    nested = ", s struct<id:int>" * (dialect == "spark")

    found = sql(f"CREATE TABLE t (id int, ts timestamp{nested}) {clauses}", dialect)

    assert (found.code, found.tables["t"] | {"columns": None}) == (0, settings | {"columns": None})


def test_the_text_columns_of_a_binary_mysql_table_hold_bytes(sql):
    script = "CREATE TABLE t (a text, b text CHARSET utf8mb4) DEFAULT CHARSET=binary; ALTER TABLE t ADD c char(2)"

    assert sql(script, "mysql").tables["t"]["columns"] == {"a": "binary", "b": "string", "c": "binary"}


@pytest.mark.parametrize("dialect", ["mysql", "postgres"])
def test_only_mysqls_time_gets_a_note_on_its_range(sql, dialect):
    found = sql("CREATE TABLE t (a time(3))", dialect)

    assert (found.code, found.tables["t"]["columns"]) == (0, {"a": "time"})
    assert ("838 hours" in found.stderr) == (dialect == "mysql")


@pytest.mark.parametrize(
    ("dialect", "original", "like", "settings"),
    [
        ("hive", "(a int) PARTITIONED BY (b int)", "LIKE t", {"partition_by": ["b"]}),
        ("trino", "(a int) WITH (sorted_by = ARRAY['a'])", "(LIKE t INCLUDING PROPERTIES)", {"sort_by": ["a"]}),
        ("trino", "(a int) WITH (partitioning = ARRAY['a'])", "(LIKE t)", {}),
        ("mysql", "(a int PRIMARY KEY)", "LIKE t", {"identifier_fields": ["a"]}),
        ("postgres", "(a int PRIMARY KEY)", "(LIKE t INCLUDING ALL)", {"identifier_fields": ["a"]}),
        ("postgres", "(a int PRIMARY KEY)", "(LIKE t)", {}),
    ],
)
def test_like_copies_what_the_engine_copies(sql, dialect, original, like, settings):
    found = sql(f"CREATE TABLE t {original}; CREATE TABLE u {like}", dialect)

    assert found.tables["u"] == {"columns": found.tables["t"]["columns"], **settings}


def test_table_properties_that_are_not_kept_get_a_note(sql):
    script = """CREATE TABLE t (a int) TBLPROPERTIES ('comment'='D', 'format-version'='2', gc.enabled=true);
    ALTER TABLE t SET TBLPROPERTIES ('owner'='web')"""

    found = sql(script, "spark")

    assert (found.code, found.tables["t"]["description"]) == (0, "D")
    assert "these properties are not kept: format-version, gc.enabled." in found.stderr
    assert "tables.sql:2: the properties that this ALTER TABLE sets are not kept" in found.stderr


def test_mysqls_modify_defines_a_column_anew_and_a_rename_is_listed(sql):
    script = """CREATE TABLE t (a int, b int NOT NULL COMMENT 'Old', c int);
    ALTER TABLE t MODIFY a bigint NOT NULL AUTO_INCREMENT PRIMARY KEY, AUTO_INCREMENT=5;
    ALTER TABLE t CHANGE COLUMN b b text;
    ALTER TABLE t CHANGE c d text"""

    found = sql(script, "mysql")

    assert found.tables["t"] == {"columns": {"a": "long!", "b": "string", "c": "int"}, "identifier_fields": ["a"]}
    assert ["tables.sql:4: Depot does not follow" in line for line in found.left_out] == [True]


def test_a_sql_server_script_keeps_its_key(sql):
    script = """SET ANSI_NULLS ON\nGO\nCREATE TABLE [dbo].[T]([Id] [int] IDENTITY(1,1) NOT NULL, [N] [nchar](2) NULL,
    CONSTRAINT [PK] PRIMARY KEY CLUSTERED ([Id] ASC) WITH (PAD_INDEX = OFF) ON [PRIMARY]) ON [PRIMARY]\nGO\n"""

    assert sql(script, "tsql").tables == {"t": {"columns": {"id": "int!", "n": "string"}, "identifier_fields": ["id"]}}


@pytest.mark.parametrize(
    ("more", "problem"),
    [
        ("ALTER TABLE t RENAME COLUMN a TO b", "tables.sql:2: Depot does not follow this ALTER TABLE"),
        ("ALTER TABLE t DROP COLUMN a", "tables.sql:2: Depot does not follow this ALTER TABLE"),
        ("CREATE TABLE u AS SELECT 1", 'table "u" does not list its columns'),
        ("CREATE TABLE t (b int)", "is created a second time"),
        ("CREATE TABLE other.t (b int)", 'it would have the same name as table "t"'),
        ('CREATE TABLE "a b" (b int)', "a table's name is 1 to 255"),
        ('ALTER TABLE t ADD COLUMN "A" int', '"a" and "A" have the same name in lower case'),
        ('ALTER TABLE t ADD COLUMN "x\ny: z" int', r'the name "x\ny: z" is not'),
        ("CREATE TABLE u (a int NOT NULL b int)", "cannot be read as a type"),
    ],
)
def test_what_cannot_be_converted_is_listed_and_the_rest_is_printed(sql, more, problem):
    found = sql(f"CREATE TABLE t (a int);\n{more};", "postgres")

    assert (found.code, found.tables) == (1, {"t": {"columns": {"a": "int"}}})
    assert problem in found.left_out[0]


def test_tables_past_a_packages_limit_are_listed(sql):
    found = sql("".join(f"CREATE TABLE t{n} (a int);" for n in range(501)))

    assert len(found.tables) == 500
    assert found.left_out == ['table "t500": a package file holds at most 500 tables and 4 MiB.']


def test_the_how_to_page_shows_what_the_command_prints(tmp_path):
    script, session, package, _ = blocks(ROOT / "docs/how-to/convert-table-definitions.md", "sql", "console", "yaml")
    (file := tmp_path / "shop.sql").write_text(script.text)

    found = convert(file, "--dialect", "spark")

    assert (found.stdout, found.stderr) == (package.text, session.text.partition("\n")[2])


@pytest.mark.parametrize(
    ("dialect", "spelling"), [("snowflake", "timestamp"), ("hive", "timestamp"), ("tsql", "datetime2")]
)
def test_digits_that_an_engine_keeps_by_default_get_a_note_and_no_format_3(sql, dialect, spelling):
    found = sql(f"CREATE TABLE t (a {spelling})", dialect)

    assert (found.code, found.tables["t"]) == (0, {"columns": {"a": "timestamp"}})
    assert "write timestamp_ns" in found.stderr
