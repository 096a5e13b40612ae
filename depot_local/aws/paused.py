"""What CloudFormation's API allows once rollback is disabled, by the flag or by express mode.

A stack whose deploy then fails is paused in CREATE_FAILED or UPDATE_FAILED. ministack knows neither express mode nor
how to update such a stack, so these wrap its request handlers. `deployment` has what happens to the resources.
"""

import functools
from collections.abc import Callable
from typing import Any

from ministack.services.cloudformation import _change_sets, _stacks, changesets, engine, handlers
from ministack.services.cloudformation.helpers import _error, _p, _resolve_template

from depot_local.aws.common import Json, Response

STATUSES = ("CREATE_FAILED", "UPDATE_FAILED")
_STANDARD = {"Mode": "STANDARD"}


def install() -> None:
    wrappers: dict[str, Callable[..., Response]] = {
        "CreateStack": _create,
        "UpdateStack": _update,
        "CreateChangeSet": _create_change_set,
        "ExecuteChangeSet": _execute_change_set,
        "RollbackStack": _roll_back,
        "DescribeStacks": functools.partial(_describe, _stacks, "StackId"),
        "DescribeChangeSet": functools.partial(_describe, _change_sets, "ChangeSetId"),
    }
    for action, wrapper in wrappers.items():
        handlers._ACTION_HANDLERS[action] = functools.partial(wrapper, handlers._ACTION_HANDLERS[action])
    has_no_updates = handlers._stack_has_no_updates
    handlers._stack_has_no_updates = lambda stack, *rest: not stack.get("_retried") and has_no_updates(stack, *rest)


def disables_rollback(stack: Json) -> bool:
    config = stack.get("_config", _STANDARD)
    default = "true" if config["Mode"] == "EXPRESS" else "false"
    return bool(stack.get("DisableRollback")) or config.get("DisableRollback", default) == "true"


def _config(params: Json) -> Json:
    given = {key: _p(params, f"DeploymentConfig.{key}") for key in ("Mode", "DisableRollback")}
    return _STANDARD | {key: value for key, value in given.items() if value}


def _options(params: Json, config: Json) -> Json:
    return {"DisableRollback": _p(params, "DisableRollback") == "true", "_config": config}


def _stack(params: Json) -> Json:
    return handlers._resolve_stack(_p(params, "StackName")) or {}


def _is_express(stack: Json) -> bool:
    return stack.get("_config", _STANDARD)["Mode"] == "EXPRESS"


def _refusal(stack: Json, options: Json) -> Response | None:
    if stack.get("StackStatus") not in STATUSES:
        return None
    if _is_express(stack) and not _is_express(options):
        return _error("ValidationError", "Follow-up operations must use the same DeploymentConfig (mode=EXPRESS)")
    if not disables_rollback(options):
        return _error(
            "ValidationError",
            f"This stack is currently in a non-terminal [{stack['StackStatus']}] state. To update the stack from this "
            "state, please use the disable-rollback parameter with update-stack API. To rollback to the last known "
            "good state, use the rollback-stack API",
        )
    return None


def _create(handler: Callable[[Json], Response], params: Json) -> Response:
    response = handler(params)
    if response[0] == 200:
        _stack(params)["_config"] = _config(params)
    return response


def _update(handler: Callable[[Json], Response], params: Json) -> Response:
    stack, options = _stack(params), _options(params, _config(params))
    if refusal := _refusal(stack, options):
        return refusal
    if (status := stack.get("StackStatus")) in STATUSES:
        stack.update(StackStatus="UPDATE_COMPLETE", _retried=True)
    response = handler(params)
    if stack.pop("_retried", False) and response[0] != 200:
        stack["StackStatus"] = status
    if response[0] == 200:
        stack.update(options)
    return response


def _create_change_set(handler: Callable[[Json], Response], params: Json) -> Response:
    """That of a paused stack goes from what each resource last deployed, and not from the template that failed."""
    stack = _stack(params)
    template = stack.get("_template", {})
    if is_paused := stack.get("StackStatus") in STATUSES:
        wanted = engine._parse_template(_resolve_template(params)[0] or stack["_template_body"])["Resources"]
        deployed = {name: each for name, each in template["Resources"].items() if name not in wanted} | {
            name: each["_definition"]
            for name, each in stack["_resources"].items()
            if each["ResourceStatus"] != "CREATE_FAILED" or name not in wanted
        }
        stack["_template"] = {**template, "Resources": deployed}
    response = handler(params)
    if is_paused:
        stack["_template"] = template
    if response[0] == 200:
        _change_set(params)["_config"] = _config(params)
    return response


def _change_set(params: Json) -> Json:
    name = _stack(params).get("StackName", "")
    return changesets._find_change_set(_p(params, "ChangeSetName"), name)[1] or {}


def _execute_change_set(handler: Callable[[Json], Response], params: Json) -> Response:
    change_set = _change_set(params)
    stack = _stacks.get(change_set.get("StackName"), {})
    options = _options(params, change_set.get("_config", _STANDARD))
    response = _refusal(stack, options) or handler(params)
    if response[0] == 200:
        stack.update(options)
    return response


def _roll_back(handler: Callable[[Json], Response], params: Json) -> Response:
    stack = _stack(params)
    if _is_express(stack):
        problem = "RollbackStack is not supported for stacks that were last updated using EXPRESS deployment mode"
        return _error("ValidationError", problem)
    response = handler(params)
    if response[0] == 200:
        stack["DisableRollback"] = False
    return response


def _describe(store: Any, key: str, handler: Callable[[Json], Response], params: Json) -> Response:
    status, headers, body = handler(params)
    for record in store.values():
        tag = f"<{key}>{record[key]}</{key}>"
        config = "".join(f"<{name}>{value}</{name}>" for name, value in record.get("_config", _STANDARD).items())
        parent = f"<ParentId>{record['ParentId']}</ParentId>" if record.get("ParentId") else ""
        body = body.replace(tag.encode(), f"{tag}<DeploymentConfig>{config}</DeploymentConfig>{parent}".encode())
    return status, headers, body
