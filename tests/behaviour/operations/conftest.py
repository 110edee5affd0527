from tests.behaviour.engine.conftest import box, lite, sandboxes

__all__ = ["box", "lite", "sandboxes"]
