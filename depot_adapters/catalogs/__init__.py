"""Reads and changes namespaces and tables, in each kind of location."""

from depot_adapters.catalogs import glue, s3tables
from depot_adapters.catalogs.namespace import Namespace
from depot_core import locations
from depot_core.locations.glue import DataCatalog
from depot_core.stored.properties import Identity

__all__ = ["at", "of"]


def of(dataset: Identity, maintenance_role: str | None = None) -> Namespace:
    """Only a caller that sets maintenance needs to give the role."""
    return at(locations.of(dataset), dataset.namespace, maintenance_role)


def at(location: locations.Location, name: str, maintenance_role: str | None = None) -> Namespace:
    if isinstance(location, DataCatalog):
        return glue.Database(location, name, maintenance_role)
    return s3tables.Namespace(location.arn, name)
