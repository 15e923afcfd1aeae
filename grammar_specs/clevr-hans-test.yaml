# `clevr-hans` without its two confounders, to test whether a model learned the classes' rules.
extends: clevr-hans
rules:
  large-cube: {object: {size: large, shape: cube}}
  small-sphere: {object: {size: small, shape: sphere}}
