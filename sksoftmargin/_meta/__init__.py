"""Estimators and functions that wrap our estimators."""
