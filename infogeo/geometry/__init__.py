"""Divergences, the metric and geodesics. Nothing here names a family."""
