"""The only writer: stores runs, answers SQL and keeps verdicts.

`storage` knows the files, and `query` runs the views over them. The other files each keep one thing that users add:
verdicts, lists, images or distances. Each function takes a `Folder` or an `Engine`. The `Catalog` that users have is in
`hishells_tui.api`.
"""
