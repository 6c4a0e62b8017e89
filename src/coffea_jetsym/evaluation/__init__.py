"""Metrics, their uncertainties, and threshold maps. This package needs no torch."""
