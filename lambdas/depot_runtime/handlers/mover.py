"""Moves a dataset's tables, moves them back in a rollback, and keeps the namespace of its retired ones."""

from collections.abc import Callable, Mapping

from depot_adapters import aws
from depot_adapters.catalogs import s3tables
from depot_adapters.catalogs.s3tables import Namespace
from depot_adapters.log import log
from depot_core.errors import Code, DepotError
from depot_core.stored.properties import Identity
from depot_core.tables import retired


class Mover:
    """A table of the dataset's namespace goes by its name, and any other by "namespace.table"."""

    def __init__(self, dataset: Identity) -> None:
        self._dataset, self._namespace = dataset, Namespace(dataset.bucket_arn, dataset.namespace)
        self._retired = Namespace(dataset.bucket_arn, retired.namespace(dataset.dataset_id))

    def retired(self) -> list[str] | None:
        """None if there is no namespace for them."""
        return self._retired.table_names()

    def arn(self, table: str) -> str:
        if (found := self._namespace.describe(table)) is None:
            problem = f'the table "{table}" was dropped or renamed during the deploy'
            raise DepotError(self._dataset.label, problem, fix="deploy again", code=Code.NOT_FOUND)
        return str(found["tableARN"])

    def move(self, arn: str, source: str, target: str) -> None:
        if target.startswith(f"{self._retired.name}."):
            self._retired.create()
        self._namespace.move(arn, source, target)

    def move_back(self, homes: Mapping[str, str], drop_if_unused: Callable[[str], bool]) -> None:
        """`homes` has each table's old place, by its ARN. Whatever cannot have its place is retired, and so kept."""
        for arn, home in reversed([*homes.items()]):
            if (place := self._namespace.place_of(arn)) in (None, home):
                continue
            namespace, other = home.rpartition(".")[0], self._namespace.describe(home)
            is_theirs = namespace not in ("", self._retired.name)
            if is_theirs and (other or not Namespace(self._dataset.bucket_arn, namespace).exists()):
                self._set_aside(arn, str(place))
                continue
            if other and (other["tableARN"] in homes or not drop_if_unused(home)):
                self._set_aside(other["tableARN"], home)
            self.move(arn, str(place), home)
            log("moved back", table=home)
        if homes:
            self.tidy()

    def tidy(self) -> None:
        """Deletes the namespace of the retired tables if it is empty. The right to may be seconds old."""
        aws.retry(self._retired.delete_if_empty, settling=s3tables.DENIED)

    def drop_retired(self) -> None:
        for name in self.retired() or ():
            self._retired.drop(name)

    def _set_aside(self, arn: str, place: str) -> None:
        if not place.startswith(f"{self._retired.name}."):
            name = retired.next_name(place.rpartition(".")[2], self.retired() or ())
            self.move(arn, place, f"{self._retired.name}.{name}")
            log("retired, since another table needs its place", level="WARN", table=place, retired_as=name)
