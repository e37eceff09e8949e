"""Renderers of a result. They lay out and escape; they never compare."""
