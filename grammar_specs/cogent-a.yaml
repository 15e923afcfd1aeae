# Condition A of CLEVR-CoGenT. Condition B exchanges the colours of cubes and cylinders.
extends: clevr
rules:
  item:
    object:
      size: {small: 0.54, large: 0.46}
      color:
        given: shape
        cube: [gray, blue, brown, yellow]
        cylinder: [red, green, purple, cyan]
