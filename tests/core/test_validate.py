from dataclasses import dataclass, field
from enum import Enum

import pytest

from depot_core import names, validate
from depot_core.errors import DepotError


class Route(Enum):
    GLUE = "g"
    S3_TABLES = "s"


@dataclass(frozen=True)
class Config:
    user_name: str
    size_mb: int = 1
    roles: list = field(default_factory=list)


@pytest.mark.parametrize(
    "value",
    [Config("a", 2), {"user_name": "a", "size_mb": 2}, {"userName": "a", "sizeMb": 2}, {"UserName": "a", "sizeMB": 2}],
)
def test_a_config_may_be_itself_or_a_dict_in_any_usual_spelling(value):
    assert validate.build(Config, value, "here") == Config("a", 2)


@pytest.mark.parametrize(
    ("value", "complaint"),
    [
        ("a", '"a" is not a Config'),
        ({}, '"user_name" is missing'),
        ({"usrName": "a"}, '"usrName" is not a key.*did you mean "user_name"'),
        ({7: "a"}, "7 is not a key.*use one of roles, size_mb, user_name"),
        ({"userName": "a", "user_name": "a"}, "user_name is given twice"),
    ],
)
def test_a_dict_that_is_no_config_is_told_why(value, complaint):
    with pytest.raises(DepotError, match=f"^here: {complaint}"):
        validate.build(Config, value, "here")


@pytest.mark.parametrize("value", [Route.S3_TABLES, "S3_TABLES", "s3_tables"])
def test_a_member_may_be_itself_or_its_name(value):
    assert validate.member(Route, value, "here") is Route.S3_TABLES


@pytest.mark.parametrize(("value", "fix"), [("s3tables", 'did you mean "S3_TABLES"'), (None, "use one of GLUE, S3_")])
def test_an_unknown_member_is_offered_the_known_ones(value, fix):
    with pytest.raises(DepotError, match=f"is not a valid Route. Fix: {fix}"):
        validate.member(Route, value, "here")


def test_a_name_is_told_every_rule_that_it_breaks():
    assert validate.valid_name("sales", "here", names.namespace_problems) == "sales"
    with pytest.raises(DepotError, match='"_A" may hold only a-z, 0-9 and _; starts with "_"'):
        validate.valid_name("_A", "here", names.namespace_problems)


def test_a_setting_that_would_have_no_effect_is_refused_even_if_false():
    validate.refuse_unused("here", "without a package", a=None)
    with pytest.raises(DepotError, match=r"b and c would have no effect without a package\. Fix: remove b and c"):
        validate.refuse_unused("here", "without a package", a=None, b=False, c=0)
