# CLEVR v1.0 (Johnson et al., 2017). Scene files that state no vocabulary, look or camera get these.
rules:
  scene: {repeat: item, count: [3, 10]}
  item:
    object: {size: {small: 0.54, large: 0.46}}

energy: {relation: 100, camera: 1, ground: 100}

require:
  region: [[-3, 3], [-3, 3]]
  gap: 0.25     # The distance of two centres, less both half-sizes.
  margin: 0.4   # The offset of two centres, along both right and front.
  pixels: 200   # Visible of each object, at the camera's size below.

lights: {jitter: 1}

vocabulary:
  sizes: {small: 0.35, large: 0.7}
  colors:
    gray: [87, 87, 87]
    red: [173, 35, 35]
    blue: [42, 75, 215]
    green: [29, 105, 20]
    brown: [129, 74, 25]
    purple: [129, 38, 192]
    cyan: [41, 208, 208]
    yellow: [255, 238, 51]
  materials:
    rubber: {coat_ior: 1.2, coat_roughness: 0.27, sheen_ior: 1.4}
    metal: {metallic: 1, roughness: 0.012, haze: 0.4, haze_roughness: 0.2, anisotropy: 0.25}
  shapes:
    cube: {solid: box, rounding: 0.176}
    sphere: {solid: ellipsoid}
    cylinder: {solid: cylinder, rounding: 0.05}

look:
  lamps:
    key: {position: [6.44671, -2.90517, 4.2584], power: 100, side: 0.5, color: [1, 0.932, 0.817]}
    fill: {position: [-4.67112, -4.0136, 3.01122], power: 30, side: 0.5, color: [0.762, 0.818, 1]}
    back: {position: [-1.1685, 2.64602, 5.81574], power: 50, side: 1}
  sun: {direction: [0.4145, -0.1946, 0.889], strength: 0.45, angle_rad: 0.2}
  ground:
    albedo: [0.8, 0.8, 0.8]
    backdrop:
      heading_rad: 2.698
      span: [-29.9, 26.6]
      profile: [[-9.47, 0], [1, 0], [3.5, 0.026], [5.8, 0.063], [7.8, 0.133], [9.5, 0.248], [11, 0.439],
                [12.2, 0.71], [13.2, 1.094], [14.1, 1.68], [14.9, 2.58], [15.6, 3.98], [16.2, 6.09], [16.9, 10.49],
                [18.08, 23.2]]

camera:
  position: [7.48113, -6.50764, 5.34367]
  target: [0, 0, 0]
  size: [480, 320]
  focal: 1.09375
  jitter: 0.5
