# One to three towers of two to four objects, among loose balls.
extends: clevr
rules:
  item: null
  scene:
    and:
      towers: {repeat: tower, count: {1: 0.3, 2: 0.5, 3: 0.2}}
      balls: {repeat: ball, count: [0, 3]}
  tower:
    and: {base: base, top: pile}
    relations: [top on base within 0.3]
  pile:
    or: {cap: 0.55, storey: 0.45}
    depth: 3
  storey:
    and: {base: brick, top: pile}
    relations: [top on base within 0.12]
  base:
    object: {shape: [cube, cylinder], size: large, material: {rubber: 3, metal: 1}}
  brick:
    object: {shape: [cube, cylinder], size: small}
  cap:
    object: {size: small}
  ball:
    object: {shape: sphere, size: small}

vocabulary:
  sizes: {small: 0.3, large: [0.6, 0.6, 0.45]}
require: {region: [[-2.6, 2.6], [-2.6, 2.6]]}
camera: {target: [0, 0, 0.6]}
