"""The local AWS and Snowflake as users see them."""

import json
import os
import re
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Protocol, Self

from depot_local import prerequisites
from depot_local.environment import REGION
from depot_local.errors import DeployFailed, LocalError, SqlFailed

if TYPE_CHECKING:
    from pyiceberg.catalog import Catalog


class _App(Protocol):
    def synth(self) -> Any: ...


class LocalCloud:
    """A local AWS and Snowflake, which run inside a `with` block. Any app deploys to them unedited.

    Args:
        state: A folder that keeps the accounts between runs. Without one, they start empty and are thrown away.
        region: The region of clients, and of stacks that name none. Left out, it is the first region that a stack
            names, or else us-east-1.
        real_time: Whether Snowflake's polls and the scheduled jobs follow the clock. If not, only `let_pass` runs them.
    """

    def __init__(
        self, state: str | os.PathLike[str] | None = None, region: str | None = None, *, real_time: bool = False
    ) -> None:
        if region is not None and not re.fullmatch(r"[a-z]{2}-[a-z]+-\d", region):
            raise LocalError(f'"{region[:50]}" is not a region of the local AWS, so name one such as eu-west-1.')
        self._state, self._region = None if state is None else Path(state).absolute(), region
        self._real_time = real_time

    def __enter__(self) -> Self:
        prerequisites.check()
        # These need the extra and the platform that were just checked.
        from depot_local import state
        from depot_local.rig import Rig
        from depot_local.snowflake import SnowflakeDouble
        from depot_local.welcome import Welcome

        with ExitStack() as cleanup:
            if self._state:
                cleanup.enter_context(state.locked(self._state))
            self._rig = cleanup.enter_context(Rig(region=self._region or REGION, bootstrapped=False))
            self._snowflake = cleanup.enter_context(
                SnowflakeDouble(self._rig, real_time=self._real_time, discovery_delay=0, ignores_case=True)
            )
            self._welcome = Welcome(self._rig, self._snowflake, keeps_region=self._region is not None)
            cleanup.callback(self._welcome.stop)
            if self._state:
                self._load(self._state)
                cleanup.callback(self._save, self._state)
            self._rig.configure(
                real_time=self._real_time,
                schedules=True,
                welcome_port=self._welcome.server_port,
                snowflake={"port": self._snowflake.port, "key": self._snowflake.private_key_pem},
            )
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    @property
    def account(self) -> str:
        """The caller's AWS account: the first that a stack names, or else 123456789012."""
        return self._rig.account

    @property
    def region(self) -> str:
        """The region of `client` and `catalog`."""
        return self._rig.region

    @property
    def env(self) -> dict[str, str]:
        """This process's variables, changed to point `cdk`, `depot`, boto3 and the AWS CLI at the local services."""
        return {
            **self._rig.env,
            "AWS_ACCOUNT_ID": self.account,
            "CDK_NOTICES": "false",
            "CDK_REQUIRE_APPROVAL": "never",
            prerequisites.VARIABLE: self._snowflake.url,
        }

    def deploy(
        self, app: _App | str | os.PathLike[str], *options: str, stacks: Sequence[str] = ("**",)
    ) -> dict[str, dict[str, str]]:
        """Runs the real `cdk deploy`, and returns the outputs of each stack that has any.

        Args:
            app: A `cdk.App`, or the folder that holds an app's cdk.json.
            options: More arguments for cdk, such as `"-c", "stage=dev"`.
            stacks: The stacks, as cdk names them. The default is all of them.

        Raises:
            DeployFailed: The synth or the deploy failed.
        """
        with TemporaryDirectory() as folder:
            file = Path(folder, "outputs.json")
            self._cdk(app, "deploy", *stacks, "--require-approval", "never", "--outputs-file", str(file), *options)
            return json.loads(file.read_text(encoding="utf-8")) if file.exists() else {}

    def destroy(self, app: _App | str | os.PathLike[str], *options: str, stacks: Sequence[str] = ("**",)) -> None:
        """Runs the real `cdk destroy`. The arguments and the error are those of `deploy`."""
        self._cdk(app, "destroy", *stacks, "--force", *options)

    def client(self, service: str, role: str | None = None) -> Any:
        """A boto3 client, with the rights of the IAM role that has this ARN. Without one, it may do everything."""
        return self._rig.client(service, role)

    def catalog(self, bucket: str, role: str | None = None) -> "Catalog":
        """A PyIceberg catalog for a table bucket, given by its name or ARN. `role` is as for `client`."""
        arn = bucket if bucket.startswith("arn:") else f"arn:aws:s3tables:{self.region}:{self.account}:bucket/{bucket}"
        return self._rig.iceberg(arn, role)

    def glue_catalog(self, role: str | None = None) -> "Catalog":
        """A PyIceberg catalog for the datasets on an `S3Location`. `role` is as for `client`."""
        return self._rig.iceberg(f"arn:aws:glue:{self.region}:{self.account}:catalog", role)

    def sql(self, text: str, role: str = "ACCOUNTADMIN") -> list[dict[str, Any]]:
        """Runs statements on the local Snowflake as a role, and returns the rows of the last.

        Raises:
            SqlFailed: Snowflake refused a statement. Those before it have taken effect.
        """
        from depot_local.snowflake import SqlError

        try:
            return self._snowflake.sql(text, role=role)
        except SqlError as error:
            raise SqlFailed(str(error)) from None

    def let_pass(self, seconds: float) -> None:
        """Skips ahead. Snowflake's polls and the scheduled jobs that fall due each run once before this returns."""
        if not 0 <= seconds <= 10**9:
            raise LocalError(f"Time cannot pass by {seconds} seconds, so give a number from 0 to a billion.")
        self._snowflake.let_pass(seconds)
        self._rig.let_pass(seconds)

    def _cdk(self, app: _App | str | os.PathLike[str], *arguments: str) -> None:
        if isinstance(app, str | os.PathLike):
            if not Path(app, "cdk.json").is_file():
                raise LocalError(f"{app} holds no cdk.json, so pass the app's folder or a cdk.App.")
            result = self._rig.cdk(*arguments, cwd=Path(app))
        else:
            result = self._rig.cdk(*arguments, "--app", str(Path(app.synth().directory).absolute()))
        if not result.ok:
            raise DeployFailed(result.reason or result.output)

    def _load(self, folder: Path) -> None:
        from depot_local import state

        if state.unpack(folder, parts := self._rig.folder / "loaded"):
            self._rig.load(parts / "aws")
            self._snowflake.load(parts / "snowflake")
            self._welcome.bootstrapped = json.loads((parts / "bootstrapped.json").read_text())
            self._welcome.settle()

    def _save(self, folder: Path) -> None:
        from depot_local import state

        (parts := self._rig.folder / "saved").mkdir()
        # AWS goes first, because it finishes any deploy that is under way, and that may change Snowflake.
        self._rig.save(parts / "aws")
        self._snowflake.save(parts / "snowflake")
        (parts / "bootstrapped.json").write_text(json.dumps(self._welcome.bootstrapped))
        state.pack(parts, folder)
