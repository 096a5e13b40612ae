"""Snowflake's refusals, with their codes and the words by which clients know them."""


class SqlError(Exception):
    def __init__(self, code, state, message):
        super().__init__(f"{code:06} ({state}): {message}")
        self.code, self.state, self.message = code, state, message


def compilation(code, state, message):
    return SqlError(code, state, f"SQL compilation error:\n{message}")


def syntax(found, position):
    return compilation(1003, "42000", f"syntax error at position {position} unexpected '{found}'.")


def missing(kind, name):
    return compilation(2003, "02000", f"{kind.capitalize()} '{name}' does not exist or not authorized.")


def exists(name):
    return compilation(2002, "42710", f"Object '{name}' already exists.")


def denied(kind, name):
    message = f"SQL access control error:\nInsufficient privileges to operate on {kind.lower()} '{name}'."
    return SqlError(3001, "42501", message)


def invalid_value(value, parameter):
    return compilation(1008, "22023", f"invalid value [{value}] for parameter '{parameter}'")


def invalid_property(name, kind):
    return compilation(1420, "22023", f"invalid property '{name}' for '{kind}'")


def missing_option(name):
    return compilation(2029, "42601", f"Missing option(s): {name}")


def unsupported(operation):
    return SqlError(4205, "XX000", f"Unsupported operation '{operation}' for Catalog-Linked Database.")


def cannot_assume(user_arn, role_arn):
    message = f"User: {user_arn} is not authorized to perform: sts:AssumeRole on resource: {role_arn}"
    return SqlError(3167, "42601", f"Error assuming AWS_ROLE:\n{message}")


def catalog_refused(integration, reason):
    message = f"Failed to access the REST endpoint of catalog integration {integration} with error: {reason}"
    return SqlError(4140, "22000", f"SQL Execution Error: {message}")


def lake_formation_refused(resource):
    return SqlError(4139, "22000", f"SQL Execution Error: Insufficient Lake Formation permission(s) on {resource}")


def not_vended(table):
    message = f"Failed to retrieve credentials from the Catalog for table {table}."
    return SqlError(4174, "22000", f"SQL Execution Error: {message}")


def timed_out(seconds):
    message = f"Statement reached its statement or warehouse timeout of {seconds} second(s) and was canceled."
    return SqlError(630, "57014", message)
