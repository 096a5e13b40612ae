"""The check, once for each stack and environment, that Snowflake is ready before anything retained is made."""

from dataclasses import replace
from functools import cache, cached_property

from depot_constructs._cdk import resources, tokens
from depot_constructs._cdk.site import Site
from depot_constructs.account.lake_formation import default_admin_arn, require_paths
from depot_constructs.environment import executor
from depot_constructs.environment.state import EnvironmentState
from depot_core import names
from depot_core.stored import codec
from depot_core.stored.properties import (
    PREFLIGHT_TYPE,
    CatalogApi,
    Identity,
    PreflightDataset,
    PreflightProperties,
    SnowflakeSettings,
)


class Preflight:
    def __init__(self, site: Site, environment: EnvironmentState) -> None:
        snowflake = environment.executor
        assert snowflake
        self._site, self._environment = site, environment
        self._datasets: list[PreflightDataset] = []
        self._roles: set[str] = set()
        self._uses_cache = False
        login = executor.login(snowflake)
        self.executor = f"{login.account}/{login.user}/{login.role}"
        self._admin_arn = environment.admin_arn if snowflake.catalog_api is CatalogApi.AWS_GLUE else None
        id = f"DepotPreflight{names.digest(environment.name, 8)}"
        self.resource = resources.custom_resource(
            site,
            id,
            type=PREFLIGHT_TYPE,
            token=environment.functions(site).snowflake.service_token,
            properties=PreflightProperties(
                environment=environment.name,
                executor=" ".join(login.to_variables().values()),
                catalog_api=snowflake.catalog_api,
                iam_user_arn=snowflake.iam_user_arn,
                lake_formation_admin=self._admin_arn,
                skip_checks=tuple(snowflake.skip_checks),
                account_cache_seconds=snowflake.account_metadata_cache_seconds,
            ),
            Datasets=resources.late(
                lambda: tokens.compact(codec.encode(sorted(self._datasets, key=lambda d: d.dataset.dataset_id)))
            ),
            Roles=resources.late(lambda: sorted(self._roles)),
            UsesMetadataCache=resources.late(lambda: self._uses_cache),
        )
        self.iam_user_arn = self.resource.get_att("IamUserArn").to_string()
        site.checks.resources.append(self.resource)
        if self._admin_arn:
            self._wait_for_lake_formation(self._admin_arn)

    @cached_property
    def volume_user_arn(self) -> str:
        return self.resource.get_att("VolumeUserArn").to_string()

    @staticmethod
    @cache
    def of(site: Site, environment: EnvironmentState) -> "Preflight":
        return Preflight(site, environment)

    def add(
        self, dataset: Identity, settings: SnowflakeSettings, adopted_role: str | None, *, has_queries: bool
    ) -> str | None:
        """Returns the Lake Formation admin, if the dataset needs one."""
        own_admin = None
        if settings.needs_lake_formation and not self._admin_arn:
            own_admin = self._environment.admin_arn or default_admin_arn(self._site)
            self._wait_for_lake_formation(own_admin)
        self._datasets.append(
            PreflightDataset(
                dataset=replace(dataset, folder=None),  # A new bucket waits for the preflight.
                database_name=settings.database_name,
                role_arn=adopted_role,
                has_queries=has_queries or None,
                masks=settings.masking_policies,
                storage_access=settings.storage_access,
                volume_name=settings.volume_name,
                lake_formation_admin=own_admin,
            )
        )
        self._roles.update(settings.roles)
        self._uses_cache |= settings.metadata_cache_seconds is not None or bool(settings.table_cache_seconds)
        if self._site.repair.covers(dataset):
            self._site.repair.mark(self.resource)
        return (own_admin or self._admin_arn) if settings.needs_lake_formation else None

    def _wait_for_lake_formation(self, admin_arn: str) -> None:
        self.resource.node.add_dependency(self._site.place.lake_formation)
        require_paths(self._site, self._environment.functions(self._site).snowflake, admin_arn)
