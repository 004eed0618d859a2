"""Bridges to other libraries."""

from infogeo.families.scipy_twins import from_scipy

__all__ = ["from_scipy"]
