"""Renderers of a report. They lay out and escape; they never compare."""
