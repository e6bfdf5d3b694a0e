"""The Review screen: shells, their pictures, and verdicts."""
