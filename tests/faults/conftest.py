"""Offers the intercepted handlers as fixtures."""

from tests.faults.cloud import clock, cloud

__all__ = ["clock", "cloud"]
