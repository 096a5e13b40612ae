"""Reads the placeholders that CDK puts into strings. Asking CDK instead would cost a call into Node for each string."""

import re
from typing import Any

STRING = re.compile(r"\$\{Token\[([^\]]*)\.\d+\]\}")
"""A whole string token. The group is its name, such as AWS.Region."""

_PSEUDO_PARAMETER = re.compile(r"\$\{Token\[AWS\.(Partition|Region|AccountId)\.\d+\]\}")
_LENGTHS = {"AWS.Partition": 10, "AWS.Region": 16, "AWS.AccountId": 12}
_OTHER_LENGTH = 100


def compact(value: Any) -> Any:
    """Plain JSON with its ARNs written as Fn::Sub. CDK's Fn::Join is slower, and takes ten times the lines."""
    if isinstance(value, dict):
        return {key: compact(item) for key, item in value.items()}
    if isinstance(value, list):
        return [compact(item) for item in value]
    if not isinstance(value, str) or not value.startswith("arn:"):
        return value
    text, replaced = _PSEUDO_PARAMETER.subn(r"${AWS::\1}", value)
    return {"Fn::Sub": text} if 0 < replaced == text.count("${") else value


def longest(text: str) -> int:
    """The length of the text once it is deployed, if each token in it has its longest value."""
    return len(STRING.sub(lambda token: "x" * _LENGTHS.get(token[1], _OTHER_LENGTH), text))
