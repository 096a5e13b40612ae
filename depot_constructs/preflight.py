"""The check, once for each stack and environment, that Snowflake is ready before anything retained is made."""

from depot_constructs import executor, lake_formation, resources
from depot_constructs.checks import Checks
from depot_constructs.environment import Environment
from depot_constructs.executor import SnowflakeExecutor
from depot_constructs.functions import Functions
from depot_constructs.registry import Site
from depot_runtime.core import codec, names
from depot_runtime.core.payloads import (
    PREFLIGHT_TYPE,
    CatalogApi,
    Identity,
    PreflightDataset,
    PreflightProperties,
    SnowflakeSettings,
)


class Preflight:
    def __init__(self, site: Site, environment: Environment, snowflake: SnowflakeExecutor) -> None:
        self._datasets: list[PreflightDataset] = []
        self._roles: set[str] = set()
        self._uses_cache = False
        login = executor.login(snowflake)
        self.executor = f"{login.account}/{login.user}/{login.role}"
        self.admin_arn = environment._admin_arn if snowflake.catalog_api is CatalogApi.AWS_GLUE else None
        id = f"DepotPreflight{names.digest(environment.name, 8)}"
        self.resource = resources.custom_resource(
            site,
            id,
            type=PREFLIGHT_TYPE,
            token=Functions.of(site, environment).snowflake.service_token(),
            properties=PreflightProperties(
                environment=environment.name,
                executor=" ".join(login.to_variables().values()),
                catalog_api=snowflake.catalog_api,
                iam_user_arn=snowflake.iam_user_arn,
                lake_formation_admin=self.admin_arn,
                skip_checks=tuple(snowflake.skip_checks),
            ),
            Datasets=resources.late(
                lambda: site.compact(codec.encode(sorted(self._datasets, key=lambda d: d.dataset.dataset_id)))
            ),
            Roles=resources.late(lambda: sorted(self._roles)),
            UsesMetadataCache=resources.late(lambda: self._uses_cache),
        )
        self.iam_user_arn = self.resource.get_att("IamUserArn").to_string()
        Checks.of(site).all.add(self.resource)
        if self.admin_arn:
            lake_formation.wait_for_setup(site, self.resource)

    def add(self, dataset: Identity, settings: SnowflakeSettings) -> None:
        self._datasets.append(PreflightDataset(dataset=dataset, database_name=settings.database_name))
        self._roles.update(settings.reader_roles, settings.writer_roles)
        self._uses_cache |= settings.metadata_cache_seconds is not None or bool(settings.table_cache_seconds)
