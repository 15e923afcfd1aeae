"""Immutable values that describe a scene, and the geometry and phrases that give them meaning."""
