"""Galactic rotation and porosity, as pure functions."""
