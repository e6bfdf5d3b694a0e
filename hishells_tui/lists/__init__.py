"""A reference list as one Arrow table."""
