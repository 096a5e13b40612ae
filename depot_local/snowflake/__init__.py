"""A Snowflake account on a loopback port, for the real snowflake-connector-python.

    with SnowflakeDouble(rig) as snowflake:          # or the `snowflake` fixture, which also sets `.secret_arn`
        snowflake.url, .account, .user, .role        # what an executor needs
        snowflake.private_key_pem                    # the user's key
        with snowflake.connect() as connection: ...  # the real connector, as the executor

The executor's role holds CREATE INTEGRATION and CREATE DATABASE. The roles ANALYST and LOADER exist and hold nothing.
With a rig, the catalog is the rig's IAM, Lake Formation and S3 Tables. Without one it is in memory, trusts every role,
and gets its tables from `snowflake.catalog.commit("namespace", "table")`.

Acting and looking, in this process and off the logs:

    snowflake.sql("SHOW DATABASES")                  # a script as ACCOUNTADMIN, or role=...; the last rows, as dicts
    snowflake.integrations, .databases               # by name; see `state`
    snowflake.readable("ANALYST"), .writable("LOADER")   # {"DB.namespace.table", ...}
    snowflake.after_statement = check                # called between any two statements, and after a discovery
    snowflake.logins, .statements                    # what came over the wire; `.sent("^CREATE")` filters

Time, which passes only when told to, unless `real_time` is on:

    snowflake.let_pass(60)                           # runs the discoveries and polls that fall due
    snowflake.discovery_delay = 3                    # statements from CREATE or RESUME DISCOVERY to discovery, or None
    snowflake.discover()                             # the sync interval passes: new tables appear
    snowflake.pass_interval()                        # the refresh interval passes: tables get their latest snapshot
    snowflake.durations["REFRESH$"] = 300            # such a statement is cancelled if its timeout is shorter

`switches` lists the kinds of account, such as `preview`. Each is an attribute and a keyword argument. So is
`manage_grants`, which gives the executor's role MANAGE GRANTS.

Faults, all ended by `snowflake.heal()`. A statement is named by a regular expression, or by its number from now on:

    snowflake.go_unreachable()                       # or go_unreachable(at="^CREATE DATABASE")
    snowflake.verify_failures = 2                    # or math.inf
    snowflake.vending_broken = True
    snowflake.fail("^GRANT", after=True, times=1)    # before it takes effect, or after

Statements follow Snowflake's documented grammar, and any other gets error 001003. Where the sources disagree, the
double takes the stricter reading. It has never been compared with a real account.
"""

from depot_local.snowflake.console import ask
from depot_local.snowflake.double import SnowflakeDouble
from depot_local.snowflake.errors import SqlError

__all__ = ["SnowflakeDouble", "SqlError", "ask"]
