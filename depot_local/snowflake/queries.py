"""SELECT: of functions and literals, or of a table's rows as of the snapshot that Snowflake has."""

import inspect

from depot_local.snowflake import errors, linking, parameters, results
from depot_local.snowflake.functions import FUNCTIONS
from depot_local.snowflake.results import Result


def select(session, cursor):
    if what := cursor.take("* FROM", "COUNT ( * ) FROM"):
        path = cursor.path()
        limit = cursor.number() if cursor.take("LIMIT") else None
        cursor.end()
        columns, rows = _scan(session, path)
        return Result(columns, rows[:limit]) if what == "* FROM" else Result(["COUNT(*)"], [[len(rows)]])
    items = cursor.several(_read_item)
    cursor.end()
    return Result([title for title, _ in items], [[evaluate(session) for _, evaluate in items]])


def _literal(cursor):
    return cursor.number() if cursor.next.kind == "number" else cursor.string()


def _read_item(cursor):
    if cursor.next.kind == "word":
        name = cursor.expect(*FUNCTIONS)
        cursor.expect("(")
        arguments = [] if cursor.sees(")") else cursor.several(_literal)
        cursor.expect(")")
        function, title = FUNCTIONS[name], f"{name}({', '.join(map(repr, arguments))})"
        try:
            inspect.signature(function).bind(None, *arguments)
        except TypeError:
            raise errors.compilation(939, "22023", f"wrong number of arguments for function {name}") from None
    else:
        function, arguments = (lambda session, value: value), [_literal(cursor)]
        title = repr(arguments[0])
    return cursor.name() if cursor.take("AS") else title.upper(), lambda session: function(session, *arguments)


def reach(session, path, *privileges):
    """The table, if the role holds these privileges on it and USAGE on the way there."""
    table = session.find("TABLE", path)
    for holder in table.lineage[1:-1]:
        session.require(holder, "USAGE")
    for privilege in privileges:
        session.require(table, privilege)
    if table.execution_state == linking.NOT_INITIALIZED:
        raise errors.not_vended(table.name)
    linking.require_usable(session.account, table.parent.parent)
    linking.load(session.account, table.integration, table.namespace, table.remote_name)
    return table


def _scan(session, path):
    account = session.account
    if len(path) == 3:
        linking.discover_on_demand(account, session.find("DATABASE", path[:1]), *path[1:])
    table = reach(session, path, "SELECT")
    if account.preview and parameters.effective(table, parameters.CACHE)[0] == 0:
        linking.refresh(account, table)
    return account.catalog.scan(table.integration, table.namespace, table.remote_name, table.remote)


def end_transaction(session, cursor):
    """The connector sends these by itself. Every statement here has committed already."""
    cursor.end()
    return results.status()


STATEMENTS = {"SELECT": select, "COMMIT": end_transaction, "ROLLBACK": end_transaction}
