"""Editing photographs by boxes: a segmenter, a layout generator and an image generator (Hong et al. 2018)."""
