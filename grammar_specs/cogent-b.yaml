# Condition B of CLEVR-CoGenT. Condition A exchanges the colours of cubes and cylinders.
extends: clevr
rules:
  item:
    object:
      size: {small: 0.54, large: 0.46}
      color:
        given: shape
        cube: [red, green, purple, cyan]
        cylinder: [gray, blue, brown, yellow]
