"""Makes the accounts that an app expects to find, at the moment when the app first needs them.

The local AWS calls this server before cdk assumes a bootstrap role, and before a function that logs in to Snowflake
runs. `aws/welcome.py` is the other end.
"""

import json
import logging
import threading
from collections.abc import Iterator, Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from depot_local.environment import ACCOUNT
from depot_local.rig import Rig
from depot_local.snowflake import SnowflakeDouble
from depot_local.snowflake.grammar import parse_name

_log = logging.getLogger(__name__)
_ROLE_KEYS = ("Roles", "ReaderRoles", "WriterRoles", "LimitedReaders", "QueryReaders")


class Welcome(ThreadingHTTPServer):
    def __init__(self, rig: Rig, snowflake: SnowflakeDouble, *, keeps_region: bool) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self._rig, self._snowflake, self._keeps_region = rig, snowflake, keeps_region
        self._lock = threading.Lock()
        self.bootstrapped: list[list[str]] = []
        """Account, region and qualifier, in the order of their first use."""
        threading.Thread(target=self.serve_forever, kwargs={"poll_interval": 0.1}, daemon=True).start()

    def stop(self) -> None:
        self.shutdown()
        self.server_close()

    def environment(self, account: str, region: str, qualifier: str) -> None:
        with self._lock:
            if [account, region, qualifier] in self.bootstrapped:
                return
            self._rig.bootstrap(account, region, qualifier, trusted=sorted({ACCOUNT, self._rig.account} - {account}))
            self.bootstrapped.append([account, region, qualifier])
            if region != self._rig.region:
                _log.info("This stack is in %s, so give `depot` and `aws` the option --region %s.", region, region)
            self.settle()

    def settle(self) -> None:
        """The first account and region that an app uses become the caller's own, as they would be on AWS."""
        if self.bootstrapped:
            account, region, _ = self.bootstrapped[0]
            self._rig.move_to(account, self._rig.region if self._keeps_region else region)

    def function(self, login: Mapping[str, str], properties: Any) -> None:
        policies = [policy for each in _named(properties, "MaskingPolicies") for policy in each.values() if policy]
        if "true" in _named(properties, "UsesMetadataCache") or any(_named(properties, "AccountCacheSeconds")):
            self._snowflake.preview = True
        names = {"user": login["USER"], "role": login["ROLE"], "warehouse": login.get("WAREHOUSE")}
        self._snowflake.welcome(
            {"identifier": login["ACCOUNT"], **names},
            roles=[role for key in _ROLE_KEYS for roles in _named(properties, key) for role in roles],
            policies=map(parse_name, policies),
            iam_user_arn=next(_named(properties, "IamUserArn"), None),
        )


def _named(document: Any, key: str) -> Iterator[Any]:
    """The values under a key, at any depth."""
    if isinstance(document, dict):
        if key in document:
            yield document[key]
        document = list(document.values())
    if isinstance(document, list):
        for part in document:
            yield from _named(part, key)


class _Handler(BaseHTTPRequestHandler):
    server: Welcome

    def do_POST(self) -> None:
        arguments = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        try:
            (self.server.environment if self.path == "/environment" else self.server.function)(**arguments)
        except Exception as error:
            # Neither cdk nor CloudFormation would pass the reason on.
            _log.error("The local accounts could not be prepared: %s", error)
        self.send_response(204)
        self.end_headers()

    def log_message(self, format: str, *args: Any) -> None:
        pass
