"""Models, points, charts and the checks on what users pass in."""
