"""Snowflake's refusals, with their codes and the words by which clients know them."""


class SqlError(Exception):
    def __init__(self, code: int, state: str, message: str) -> None:
        super().__init__(f"{code:06} ({state}): {message}")
        self.code, self.state, self.message = code, state, message

    def __reduce__(self) -> tuple[type["SqlError"], tuple[int, str, str]]:
        return SqlError, (self.code, self.state, self.message)


def not_modelled(what: str) -> SqlError:
    """For what a real account may well accept."""
    return SqlError(2, "0A000", f"The local Snowflake does not model {what}. Nothing was changed.")


def compilation(code: int, state: str, message: str) -> SqlError:
    return SqlError(code, state, f"SQL compilation error:\n{message}")


def syntax(found: str, position: int) -> SqlError:
    return compilation(1003, "42000", f"syntax error at position {position} unexpected '{found}'.")


def missing(kind: str, name: str) -> SqlError:
    return compilation(2003, "02000", f"{kind.capitalize()} '{name}' does not exist or not authorized.")


def exists(name: str) -> SqlError:
    return compilation(2002, "42710", f"Object '{name}' already exists.")


def denied(kind: str, name: str) -> SqlError:
    message = f"SQL access control error:\nInsufficient privileges to operate on {kind.lower()} '{name}'."
    return SqlError(3001, "42501", message)


def invalid_value(value: object, parameter: str) -> SqlError:
    return compilation(1008, "22023", f"invalid value [{value}] for parameter '{parameter}'")


def invalid_property(name: str, kind: str) -> SqlError:
    return compilation(1420, "22023", f"invalid property '{name}' for '{kind}'")


def missing_option(name: str) -> SqlError:
    return compilation(2029, "42601", f"Missing option(s): {name}")


def unsupported(operation: str) -> SqlError:
    return SqlError(4205, "XX000", f"Unsupported operation '{operation}' for Catalog-Linked Database.")


def cannot_assume(user_arn: str, role_arn: str) -> SqlError:
    message = f"User: {user_arn} is not authorized to perform: sts:AssumeRole on resource: {role_arn}"
    return SqlError(3167, "42601", f"Error assuming AWS_ROLE:\n{message}")


def catalog_refused(integration: str, reason: str) -> SqlError:
    message = f"Failed to access the REST endpoint of catalog integration {integration} with error: {reason}"
    return SqlError(4140, "22000", f"SQL Execution Error: {message}")


def lake_formation_refused(resource: str) -> SqlError:
    return SqlError(4139, "22000", f"SQL Execution Error: Insufficient Lake Formation permission(s) on {resource}")


def not_vended(table: str) -> SqlError:
    message = f"Failed to retrieve credentials from the Catalog for table {table}."
    return SqlError(4174, "22000", f"SQL Execution Error: {message}")


def no_access(file: str, reason: str) -> SqlError:
    """The real code and words are not known."""
    return SqlError(91003, "22000", f"Failure using stage area. Cause: cannot access {file}: {reason}.")


def timed_out(seconds: float) -> SqlError:
    message = f"Statement reached its statement or warehouse timeout of {seconds:g} second(s) and was canceled."
    return SqlError(630, "57014", message)


def invalid_identifier(name: str) -> SqlError:
    hint = "A name without double quotes is read in upper case."
    return compilation(904, "42000", f"invalid identifier '{name}'. {hint}")


def impossible() -> SqlError:
    return compilation(2043, "02000", "Object does not exist, or operation cannot be performed.")


def no_warehouse() -> SqlError:
    fix = "Select an active warehouse with the 'use warehouse' command."
    return SqlError(606, "57P03", f"No active warehouse selected in the current session. {fix}")


def commit_failed(table: str, reason: str) -> SqlError:
    return SqlError(4185, "22000", f"SQL Execution Error: Failed while committing to table {table}: {reason}")
