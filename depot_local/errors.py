"""The errors that `LocalCloud` raises."""


class LocalError(Exception):
    """The local AWS and Snowflake could not do what was asked. The message gives the cause and the fix."""


class DeployFailed(LocalError):
    """`cdk deploy` or `cdk destroy` failed. The message has CloudFormation's reasons, or else what cdk printed."""


class SqlFailed(LocalError):
    """The local Snowflake refused a statement. The message is Snowflake's."""
