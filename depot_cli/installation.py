"""What a new project takes from this installation: where Depot came from, and CDK's version and flags."""

import json
import re
import tarfile
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from depot_core.errors import Code, DepotError

_CDK = "aws-cdk-lib"
_FLAGS = "package/recommended-feature-flags.json"


def depot_source() -> str | None:
    """The URL from which pip can install this same Depot, or None if the installer left no usable note of it."""
    with suppress(metadata.PackageNotFoundError, AttributeError, LookupError, TypeError, ValueError):
        origin = json.loads(metadata.distribution("depot-constructs").read_text("direct_url.json") or "")
        url = _without_credentials(origin["url"])
        if vcs := origin.get("vcs_info"):
            url = f"{quote(vcs['vcs'])}+{url}@{quote(vcs['commit_id'])}"
        return url + (f"#subdirectory={quote(origin['subdirectory'])}" if origin.get("subdirectory") else "")
    return None


def _without_credentials(url: str) -> str:
    """A token may be in the user, the password or the query. Only SSH's usual user, git, is known to be no secret."""
    parts = urlsplit(url)
    user, _, host = parts.netloc.rpartition("@")
    if not re.fullmatch(r"[\w.:\[\]-]*" if parts.scheme == "file" else r"[\w.:\[\]-]+", host):
        raise ValueError("the URL has no host")
    return f"{parts.scheme}://{'git@' * (user == 'git')}{host}{quote(parts.path, safe='/%:+')}"


def cdk_version() -> str:
    return metadata.version(_CDK)


def cdk_flags() -> dict[str, Any]:
    """The feature flags that `cdk init` gives a new app. CDK's Python package has them in its archive of JavaScript."""
    folder = Path(str(metadata.distribution(_CDK).locate_file("aws_cdk/_jsii")))
    for path in folder.glob("*.tgz"):
        with suppress(OSError, EOFError, ValueError, tarfile.TarError), tarfile.open(path) as archive:
            for member in archive:
                if member.name == _FLAGS and (file := archive.extractfile(member)):
                    return dict(json.load(file))
    problem = "its recommended feature flags cannot be read"
    raise DepotError(f"{_CDK} {cdk_version()}", problem, fix=f"reinstall {_CDK}", code=Code.DAMAGED)
