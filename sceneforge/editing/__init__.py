"""Edits of parse graphs, of images of them, and of photographs."""
