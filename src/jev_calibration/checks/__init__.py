"""Checks: each verdict is computed here, once. Renderers never compare."""
