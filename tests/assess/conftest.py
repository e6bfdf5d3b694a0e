from tests.pipeline.conftest import cube, hishells

__all__ = ["cube", "hishells"]
