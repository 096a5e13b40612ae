"""What a deploy changed, worked out from the services alone, in the words of `depot plan`'s JSON."""

from depot_core.names import RETIRED_PREFIX
from depot_local.snowflake.parameters import CACHE
from tests.faults import permissions
from tests.faults.lake import GlueCatalog

_NEW_TABLE = {"expire_snapshots": True, "max_snapshot_age_hours": 120, "compact": True, "target_file_size_mb": 512}


def look(rig, bucket, snowflake):
    snowflake.discover()
    namespaces = {name for name in bucket.namespaces() if not name.startswith(RETIRED_PREFIX)}
    return {
        "namespaces": namespaces,
        "tags": {name: bucket.tags(name) for name in namespaces if isinstance(bucket, GlueCatalog)},
        "volumes": {
            (each.base_url.split("/")[-2], each.name, each.created_on): {"ALLOW_WRITES": each.allow_writes}
            for each in snowflake.state.volumes.values()
        },
        "tables": {arn: (*name.split("."), _table(rig, bucket, name)) for name, arn in bucket.tables().items()},
        "integrations": {
            (each.namespace, each.name, each.created_on): {"REFRESH_INTERVAL_SECONDS": each.refresh_interval_seconds}
            for each in snowflake.integrations.values()
        },
        "databases": {
            (each.link.integration.namespace, each.created_on): _database(each)
            for each in snowflake.databases.values()
            if each.link
        },
        "views": {(s.name, name): view.query for s in snowflake.state.schemas for name, view in s.views.items()},
        "lake": {
            (
                who.split()[1].removesuffix(".*"),
                who.split()[0],
                "Table" if who.endswith("*") else "Database",
                permission,
            )
            for who, held in permissions.grants(rig).items()
            for permission in held
        },
    }


def _table(rig, bucket, name):
    loaded, in_glue = bucket.engine.load_table(name), isinstance(bucket, GlueCatalog)
    return {
        "columns": {column.field_id: (column.name, str(column.field_type)) for column in loaded.schema().fields},
        "partition": str(loaded.spec()),
        "raise-format": loaded.format_version,
        "tag": None if in_glue else bucket.tags(name),
        "maintenance": {key: getattr(held, key) for held in bucket.upkeep(name)[:1] for key in _NEW_TABLE}
        if in_glue
        else _jobs(rig, bucket, name),
    }


def _jobs(rig, bucket, name):
    (namespace, short), client = name.split("."), rig.client("s3tables")
    jobs = client.get_table_maintenance_configuration(tableBucketARN=bucket.arn, namespace=namespace, name=short)
    snapshots, compaction = (jobs["configuration"][job] for job in ("icebergSnapshotManagement", "icebergCompaction"))
    return {
        "expire_snapshots": snapshots["status"] == "enabled",
        "max_snapshot_age_hours": snapshots["settings"]["icebergSnapshotManagement"]["maxSnapshotAgeHours"],
        "compact": compaction["status"] == "enabled",
        "target_file_size_mb": compaction["settings"]["icebergCompaction"]["targetFileSizeMB"],
    }


def _database(database):
    objects = [database, *database.schemas.values(), *database.tables]
    levels = {"DATABASE": "", "SCHEMA": "."}
    return {
        "name": database.name,
        "settings": {key: database.link.options[key] for key in ("SYNC_INTERVAL_SECONDS", "ALLOWED_WRITE_OPERATIONS")},
        "caches": {levels.get(each.kind, each.name): each.parameters.get(CACHE) for each in objects},
        "masks": {f"{t.name}.{column}": policy.name for t in database.tables for column, policy in t.masks.items()},
        "grants": {(role, privilege, each.created_on) for each in objects for privilege, role in each.grants},
        "objects": {each.created_on for each in objects},
    }


def between(before, after, removed):
    """Each change as (namespace, kind, object, part). `removed` are the namespaces whose datasets are gone."""
    yield from ((name, "create-namespace", name, "") for name in after["namespaces"] - before["namespaces"])
    gone = {before["tables"][arn][0] for arn in before["tables"].keys() - after["tables"].keys()}
    yield from ((name, "drops tables", name, "") for name in gone if not name.startswith(RETIRED_PREFIX))
    for arn, (namespace, name, table) in after["tables"].items():
        old_namespace, old_name, old = before["tables"].get(arn, (namespace, name, None))
        if namespace.startswith(RETIRED_PREFIX):
            yield from [(old_namespace, "retire-table", old_name, "")] * (old_namespace != namespace)
            continue
        if old_name != name:
            yield namespace, "rename-table" if old_namespace == namespace else "restore-table", name, ""
        if old_namespace != namespace:
            old = old | {"tag": table["tag"]}  # As with a new table, its tags are a part of its arrival.
        yield from ((namespace, *each) for each in _of_table(name, old, table))
    retagged = (
        name for name in before["tags"].keys() & after["tags"].keys() if before["tags"][name] != after["tags"][name]
    )
    yield from ((name, "tag", name, "") for name in retagged)
    for kind in ("integration", "volume"):
        for key in _differing(before[f"{kind}s"], after[f"{kind}s"]):
            old, new = before[f"{kind}s"].get(key), after[f"{kind}s"].get(key)
            if old is None or new is None:
                yield key[0], f"drop-{kind}" if old else f"create-{kind}", key[1], ""
            else:
                yield from ((key[0], "change-setting", key[1], setting) for setting in _differing(old, new))
    for key in before["databases"].keys() | after["databases"].keys():
        yield from ((key[0], *each) for each in _of_database(before["databases"].get(key), after["databases"].get(key)))
    for key in _differing(before["views"], after["views"]):
        kind = "drop" if key not in after["views"] else "replace" if key in before["views"] else "create"
        yield key[0], f"{kind}-view", key[1], ""
    for kind, differ in (("grant", after["lake"] - before["lake"]), ("revoke", before["lake"] - after["lake"])):
        # The removal of a dataset is one step, which covers its grants.
        yield from ((name, f"{kind}-lake-formation", who, on) for name, who, on, _ in differ if name not in removed)


def _of_table(name, old, new):
    yield from (
        ("maintenance", name, key) for key in _differing(old["maintenance"] if old else _NEW_TABLE, new["maintenance"])
    )
    if old is None:
        yield "create-table", name, ""
        return
    for id_ in _differing(old["columns"], new["columns"]):
        was, now = old["columns"].get(id_), new["columns"].get(id_)
        kind = "add" if not was else "drop" if not now else "rename" if was[0] != now[0] else "widen"
        yield f"{kind}-column", f"{name}.{(was or now)[0]}", ""
    yield from ((kind, name, "") for kind in ("partition", "raise-format", "tag") if old[kind] != new[kind])


def _of_database(old, new):
    if new is None:
        yield "drop-database", old["name"], ""
        return
    if old is None:
        yield "create-database", new["name"], ""
        old = new | {"caches": {}, "masks": {}, "grants": set()}
    if old["name"] != new["name"]:
        yield "rename-database", old["name"], ""
    yield from (("change-setting", old["name"], key) for key in _differing(old["settings"], new["settings"]))
    for table in _differing(old["caches"], new["caches"]):
        yield "set-parameter", table or "the database", ""
    for column in _differing(old["masks"], new["masks"]):
        yield "mask" if column in new["masks"] else "unmask", column, ""
    yield from (("grant-role", role, "") for role, *_ in new["grants"] - old["grants"])
    yield from (("revoke-role", role, "") for role, _, on in old["grants"] - new["grants"] if on in new["objects"])


def _differing(old, new):
    return [key for key in old.keys() | new.keys() if old.get(key) != new.get(key)]
