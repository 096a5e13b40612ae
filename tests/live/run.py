"""One run: check the accounts, say what will be created, try each probe, and clean up."""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

from tests.live.lab import Lab
from tests.live.probe import Failed, NotTried
from tests.live.report import FAILED, HELD, NOT_TRIED, Report, Result

_NOTICE = """\
This run uses {where}.
It creates these, and removes them again. Its names contain {token}.
  In AWS: CloudFormation stacks with their functions, log groups and schedules; table buckets with tables of a few
    rows; Glue databases; an S3 bucket for their files and the functions' code; IAM roles; SSM parameters; and a secret.
  In Snowflake: a user, four roles, an extra-small warehouse, catalog integrations, external volumes, and databases.
{lake_formation}
{snowflake_account}
{cost}
"""
_COST = """\
Cost, as an estimate for all probes: about three hours, up to three Snowflake credits, and under one dollar in AWS.
The warehouse uses one credit for each hour in which it runs, and stops after an idle minute. The rest is requests,
function time, the refresh of a few dozen small tables, and under 100 MB of storage for the length of the run."""
_CHANGES_LAKE_FORMATION = """\
It changes Lake Formation's settings for the whole region: it adds admins, allows full-table access, registers all table
buckets and creates the Glue catalog s3tablescatalog. It undoes all that after each probe that needs it."""
_CHANGES_SNOWFLAKE = "It sets ICEBERG_METADATA_CACHE_SECONDS on the Snowflake account for one probe, and restores it."


def _to_stderr(text):
    print(text, file=sys.stderr, flush=True)


def run(accounts, probes, say=_to_stderr):
    with TemporaryDirectory() as folder, mock.patch.dict(os.environ, accounts.environment, clear=True):
        lab = Lab(accounts, Path(folder))
        try:
            lab.aws.check_identity()
            lab.snowflake.check_identity()
            say(_notice(lab))
            if accounts.are_real and sys.stdin.isatty():
                say("Press Enter to begin, or Ctrl-C to stop.")
                input()
            return _try_all(lab, probes, say)
        finally:
            lab.snowflake.log_out()


def _notice(lab):
    accounts = lab.accounts
    real = f"AWS account {accounts.aws_account} in {accounts.region}, and Snowflake's {accounts.snowflake_account}"
    return _NOTICE.format(
        where=real if accounts.are_real else "the local stand-ins, because no DEPOT_LIVE_ variable is set",
        token=lab.token,
        lake_formation=_CHANGES_LAKE_FORMATION
        if accounts.may_change_lake_formation
        else "It leaves Lake Formation alone, and so does not try the Glue route.",
        snowflake_account=_CHANGES_SNOWFLAKE
        if accounts.may_change_snowflake_account
        else "It leaves the Snowflake account's parameters alone.",
        cost=_COST if accounts.are_real else "Cost: nothing.",
    )


def _try_all(lab, probes, say):
    report = Report(lab.accounts.are_real, lab.accounts.region, lab.redactor)
    try:
        for probe in probes:
            report.results.append(result := _try(lab, probe))
            say(f"{result.name}: {report.outcome(result)}")
            lab.ledger.clear(shared=False)
    except KeyboardInterrupt:
        report.interrupted = True
        untried = probes[len(report.results) :]
        report.results += [Result(probe.__name__, NOT_TRIED, "the run was interrupted") for probe in untried]
    finally:
        try:
            try:
                say("Cleaning up. Ctrl-C now stops that, and the report then lists what is left.")
            finally:  # Also if the terminal is gone.
                lab.ledger.clear(shared=True)
        except KeyboardInterrupt:
            report.interrupted = True
    report.left = lab.ledger.left
    return report


def _try(lab, probe):
    name = probe.__name__
    try:
        if not isinstance(seen := probe(lab), str) or not seen:
            raise TypeError("the probe did not say what it saw")
    except Failed as failure:
        return Result(name, FAILED, str(failure))
    except NotTried as reason:
        return Result(name, NOT_TRIED, str(reason))
    except Exception as error:
        return Result(name, NOT_TRIED, f"an error stopped the probe: {type(error).__name__}: {error}", broke=True)
    return Result(name, HELD, seen)
