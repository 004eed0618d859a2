"""Bridges to other libraries."""

from infogeo.families.scipy_twins import from_scipy
from infogeo.interop.geomstats_bridge import from_geomstats_array, to_geomstats, to_geomstats_array

__all__ = ["from_geomstats_array", "from_scipy", "to_geomstats", "to_geomstats_array"]
