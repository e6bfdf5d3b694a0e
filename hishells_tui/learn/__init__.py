"""Simulated skies, injected shells and training."""
