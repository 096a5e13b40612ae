"""Where a dataset is for an engine: what its stack says, completed from the user's AWS settings."""

import configparser
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from depot_core import declared, locations
from depot_core.declared import Declared
from depot_core.errors import DepotError, shorten


@dataclass(frozen=True)
class Target:
    dataset: Declared
    location: locations.Location
    region: str
    uri: str
    s3_endpoint: str | None
    """Set only when the user's AWS settings name one."""

    @property
    def namespace(self) -> str:
        return self.dataset.identity.namespace

    @property
    def rest_properties(self) -> dict[str, str]:
        return {
            "type": "rest",
            "uri": self.uri,
            "warehouse": self.location.warehouse,
            "rest.sigv4-enabled": "true",
            "rest.signing-name": self.location.service,
            "rest.signing-region": self.region,
            "client.region": self.region,
            **({"s3.endpoint": self.s3_endpoint} if self.s3_endpoint else {}),
        }


def locate(dataset: Declared, account: str | None, region: str | None, profile: Mapping[str, str]) -> Target:
    _, _, _, own_region, own_account = dataset.identity.bucket_arn.split(":")[:5]
    usual_region = os.getenv("AWS_REGION") or os.getenv("AWS_DEFAULT_REGION") or profile.get("region")
    usual_account = os.getenv("AWS_ACCOUNT_ID") or profile.get("aws_account_id") or profile.get("sso_account_id")
    region = _settle("region", own_region, region, usual_region, r"[a-z]+(-[a-z]+)+-\d+") or declared.REGION
    account = _settle("account", own_account, account, usual_account, r"[0-9]{12}") or declared.ACCOUNT
    domain = "amazonaws.com.cn" if declared.partition(region) == "aws-cn" else "amazonaws.com"
    location = locations.named(dataset.identity.bucket, declared.partition(region), region, account)
    endpoint = _endpoint(location.service, profile)
    return Target(
        dataset,
        location=location,
        region=region,
        uri=(endpoint or f"https://{location.service}.{region}.{domain}").rstrip("/") + "/iceberg",
        s3_endpoint=_endpoint("s3", profile),
    )


def _settle(what: str, own: str, given: str | None, usual: str | None, pattern: str) -> str | None:
    if re.fullmatch(pattern, own):
        if given not in (None, own):
            raise DepotError(f"--{what}", f"the dataset's {what} is {own}", fix="leave the option out")
        return own
    if (value := given or usual) and not re.fullmatch(pattern, value):
        raise DepotError(f"--{what}", f'"{shorten(value)}" is not an AWS {what}', fix=f"pass the stack's {what}")
    return value


def _endpoint(service: str, profile: Mapping[str, str]) -> str | None:
    """The address that the user's AWS settings give a service, looked up in the order that boto3 uses."""
    ignore = os.getenv("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", profile.get("ignore_configured_endpoint_urls", ""))
    if ignore.lower() == "true":
        return None
    if url := os.getenv(f"AWS_ENDPOINT_URL_{service.upper()}") or os.getenv("AWS_ENDPOINT_URL"):
        return url
    if name := profile.get("services"):
        if (services := _section("config", f"services {name}")) is None:
            problem = f"it uses the section [services {shorten(name)}], which the config file does not have"
            raise DepotError("the AWS profile", problem, fix="add the section, or correct its name")
        if own := re.search(r"^endpoint_url *= *(.+)", services.get(service, ""), re.MULTILINE):
            return own[1]
    return profile.get("endpoint_url")


def read_profile(name: str) -> Mapping[str, str] | None:
    """A profile's settings, or None if neither of AWS's files has the profile."""
    places = ("config", name), ("config", f"profile {name}"), ("credentials", name)
    sections = [section for place in places if (section := _section(*place)) is not None]
    return {key: value for section in sections for key, value in section.items()} if sections else None


def _section(file: str, title: str) -> Mapping[str, str] | None:
    """A section of ~/.aws/config or ~/.aws/credentials. Importing botocore would take most of the command's time."""
    variable = "AWS_CONFIG_FILE" if file == "config" else "AWS_SHARED_CREDENTIALS_FILE"
    path = Path(os.getenv(variable, f"~/.aws/{file}")).expanduser()
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read(path, encoding="utf-8-sig")
    except (configparser.Error, UnicodeError):
        raise DepotError(str(path), f"it is not a valid AWS {file} file", fix="mend it") from None
    # A name with spaces is in quotes: [profile "my dev"].
    sections = {" ".join(word.strip("'\"") for word in given.split()): parser[given] for given in parser.sections()}
    return sections.get(title)
