"""The only writer: stores runs, answers SQL and keeps verdicts."""
