"""The check, once for each stack and environment, that Snowflake is ready before anything retained is made."""

from functools import cache

from depot_constructs._cdk import resources, tokens
from depot_constructs._cdk.site import Site
from depot_constructs.account.lake_formation import require_paths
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
        self._site = site
        self._datasets: list[PreflightDataset] = []
        self._roles: set[str] = set()
        self._uses_cache = False
        login = executor.login(snowflake)
        self.executor = f"{login.account}/{login.user}/{login.role}"
        self.admin_arn = environment.admin_arn if snowflake.catalog_api is CatalogApi.AWS_GLUE else None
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
                lake_formation_admin=self.admin_arn,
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
        if self.admin_arn:
            self.resource.node.add_dependency(site.place.lake_formation)
            require_paths(site, environment.functions(site).snowflake, self.admin_arn)

    @staticmethod
    @cache
    def of(site: Site, environment: EnvironmentState) -> "Preflight":
        return Preflight(site, environment)

    def add(
        self, dataset: Identity, settings: SnowflakeSettings, adopted_role: str | None, *, has_queries: bool
    ) -> None:
        self._datasets.append(
            PreflightDataset(
                dataset=dataset,
                database_name=settings.database_name,
                role_arn=adopted_role,
                has_queries=has_queries or None,
                masks=settings.masking_policies,
            )
        )
        self._roles.update(settings.roles)
        self._uses_cache |= settings.metadata_cache_seconds is not None or bool(settings.table_cache_seconds)
        if self._site.repair.covers(dataset):
            self._site.repair.mark(self.resource)
