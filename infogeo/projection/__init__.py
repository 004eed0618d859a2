"""Estimators and MaxEnt, as projections."""
