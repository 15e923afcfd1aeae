"""Measuring what the layers below make."""
