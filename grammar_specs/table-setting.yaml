# Two to four place settings around a centrepiece. Each setting has the frame of its plate.
rules:
  scene:
    and:
      centre: centrepiece
      places: {repeat: place, count: [2, 4]}
    frame: {radius: 2.9}
    prefer: [places far from centre by 1.5]
  place:
    and: {dish: dish, fork: cutlery, knife: cutlery, cup: cup}
    frame: {radius: 1.5}
    share: {color: [white, blue, green, terracotta]}
    relations:
      - fork left of dish by 0.7
      - fork near dish within 0.2
      - fork aligned with dish within 0.06
      - knife right of dish by 0.7
      - knife near dish within 0.2
      - knife aligned with dish within 0.06
      - cup behind dish by 0.7
      - cup near dish within 0.35
    prefer: [cup right of dish by 0.4]
  dish:
    or: {plate: 0.5, served: 0.5}
  served:
    and: [plate, fruit]
    relations: [fruit on plate within 0.2]
  centrepiece:
    or: [candle, bowl]
  bowl:
    and: {tray: tray, fruits: {repeat: fruit, count: [1, 3]}}
    relations: [fruits on tray within 0.45]
  plate:
    object: {shape: cylinder, size: wide, material: china}
  cup:
    object: {shape: cylinder, size: medium, material: china}
  cutlery:
    object: {shape: cube, size: slim, material: metal, color: silver, yaw: [-4, 4]}
  fruit:
    object: {shape: sphere, size: small, material: china, color: [red, orange, lime]}
  tray:
    object: {shape: cylinder, size: wide, material: metal, color: [silver, gold]}
  candle:
    object: {shape: cylinder, size: tall, material: rubber, color: [white, red]}

energy: {relation: 8}
require: {region: [[-3.2, 3.2], [-3.2, 3.2]], gap: 0.06, pixels: 40}
camera: {position: [5.6, -4.9, 8.2], target: [0.4, -0.35, 0], jitter: 0.4}
lights: {jitter: 0.8}

vocabulary:
  sizes:
    small: 0.2
    medium: [0.22, 0.22, 0.28]
    wide: [0.65, 0.65, 0.05]
    slim: [0.06, 0.5, 0.025]
    tall: [0.16, 0.16, 0.7]
  colors:
    white: [235, 232, 222]
    blue: [40, 80, 190]
    green: [35, 120, 80]
    terracotta: [180, 65, 28]
    silver: [200, 200, 205]
    gold: [250, 185, 70]
    red: [190, 20, 18]
    orange: [250, 105, 8]
    lime: [110, 180, 20]
  materials:
    china: {coat_ior: 1.5, coat_roughness: 0.06}
    rubber: {coat_ior: 1.2, coat_roughness: 0.35, sheen_ior: 1.4}
    metal: {metallic: 1, roughness: 0.05, haze: 0.6, haze_roughness: 0.35}

look:
  ground: {albedo: [0.55, 0.4, 0.27]}
  sky: [0.4, 0.4, 0.42]
