# Three classes after CLEVR-Hans3 (Stammer et al., 2021), each defined by a pair of objects. A scene's `class` and
# `class_id` come from its derivation. As in that training set, two attributes are confounded: the large cube of
# class-1 is always gray, and the small sphere of class-2 is always metal. `clevr-hans-test` frees them.
extends: clevr
rules:
  scene:
    or: [class-1, class-2, class-3]
    label: class
  class-1: {and: [large-cube, large-cylinder, others-1]}
  class-2: {and: [small-metal-cube, small-sphere, others]}
  class-3: {and: [large-blue-sphere, small-yellow-sphere, others]}

  large-cube: {object: {size: large, shape: cube, color: gray}}
  large-cylinder: {object: {size: large, shape: cylinder}}
  small-metal-cube: {object: {size: small, shape: cube, material: metal}}
  small-sphere: {object: {size: small, shape: sphere, material: metal}}
  large-blue-sphere: {object: {size: large, shape: sphere, color: blue}}
  small-yellow-sphere: {object: {size: small, shape: sphere, color: yellow}}

  # The other objects never complete the pair of another class, but either half of any pair can occur among them, so
  # no single object gives the class away.
  others-1: {or: [without-large-cylinders, without-small-spheres]}
  others: {or: [without-large-cylinders, without-large-cubes]}
  without-large-cylinders: {repeat: item-a, count: [1, 8]}
  without-large-cubes: {repeat: item-b, count: [1, 8]}
  without-small-spheres: {repeat: item-c, count: [1, 8]}
  item-a: {or: {large-cube-or-sphere: 0.4, small-item: 0.6}}
  item-b: {or: {large-cylinder-or-sphere: 0.4, small-item: 0.6}}
  item-c: {or: {large-item: 0.4, small-cube-or-cylinder: 0.6}}

  large-item: {object: {size: large}}
  small-item: {object: {size: small, material: {given: shape, cube: rubber}}}
  small-cube-or-cylinder: {object: {size: small, shape: [cube, cylinder]}}
  large-cube-or-sphere:
    object:
      size: large
      shape: [cube, sphere]
      color: {given: shape, sphere: [gray, red, green, brown, purple, cyan, yellow]}
  large-cylinder-or-sphere:
    object:
      size: large
      shape: [cylinder, sphere]
      color: {given: shape, sphere: [gray, red, green, brown, purple, cyan, yellow]}
