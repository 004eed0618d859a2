"""Pictures of manifolds. Each function returns what it drew on, and changes no global state."""

from infogeo.plot.geodesics import compare_geodesics, densities, geodesics

__all__ = ["compare_geodesics", "densities", "geodesics"]
