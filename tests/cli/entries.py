"""An app given as lock entries, which spares a test of a rule the synth."""

from depot_core import locking
from depot_core.declared import Deployment, Stack
from depot_core.stored.lock import Entry, Lock, Settings
from depot_core.stored.properties import NamespaceManagement, Removal

PLAIN = Entry(
    alias="sales",
    environment="prod",
    bucket="lake",
    namespace="sales",
    stage="",
    stack="Data",
    stack_name="Data",
    path="Sales",
    management=NamespaceManagement.MANAGED,
    removal=Removal.RETAIN,
    auto_delete_tables=False,
    tables={},
    settings=Settings(),
)


def app_of(entries, empty_stacks=()):
    """The deployment and the stacks that `locking.findings` takes."""
    stacks = [*{Stack(stage=each.stage, path=each.stack, name=each.stack_name) for each in entries}, *empty_stacks]
    return locking._previous(Lock(tuple(entries)), Deployment(), stacks), stacks
