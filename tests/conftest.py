"""Isolates the test process from the caller's AWS account, and offers the local AWS as fixtures."""

from hypothesis import HealthCheck, settings

from tests.rig.environment import isolate

isolate()

settings.register_profile(
    "depot", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("depot")
