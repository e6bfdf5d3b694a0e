"""The Runs screen: starting work, and watching it."""
