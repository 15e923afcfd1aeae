"""Render a sceneforge scene file with Blender's Cycles and the official CLEVR assets: the peer of our benchmarks.

Run it with a Python that has `bpy` (pip install bpy==5.0.1); it does not import sceneforge. The defaults are Cycles'
fastest useful setting: 4 samples, denoised, with the scene kept loaded. It prints the seconds that each image took,
file included, as JSON on the last line.
"""

import argparse
import json
import time
from pathlib import Path
from typing import Any

import bpy

LAMPS = {"key": "Lamp_Key", "fill": "Lamp_Fill", "back": "Lamp_Back"}


def load_assets(assets: Path, samples: int, denoise: bool) -> dict[str, Any]:
    properties = json.loads((assets / "properties.json").read_bytes())
    bpy.ops.wm.open_mainfile(filepath=str(assets / "base_scene.blend"))
    for name in properties["materials"].values():
        with bpy.data.libraries.load(str(assets / "materials" / f"{name}.blend")) as (_, wanted):
            wanted.node_groups = [name]
    for name in properties["shapes"].values():
        with bpy.data.libraries.load(str(assets / "shapes" / f"{name}.blend")) as (_, wanted):
            wanted.objects = [name]
    # The ground has no material. That meant plain diffuse when CLEVR was made, and now means a glossy default.
    chalk = bpy.data.materials.new("ground")
    diffuse, output = chalk.node_tree.nodes.new("ShaderNodeBsdfDiffuse"), chalk.node_tree.nodes["Material Output"]
    chalk.node_tree.links.new(diffuse.outputs["BSDF"], output.inputs["Surface"])
    bpy.data.objects["Ground"].data.materials.append(chalk)
    scene = bpy.context.scene
    scene.render.engine, scene.render.resolution_percentage, scene.render.use_persistent_data = "CYCLES", 100, True
    scene.cycles.samples, scene.cycles.blur_glossy = samples, 2.0
    scene.cycles.use_denoising, scene.cycles.denoiser = denoise, "OPENIMAGEDENOISE"
    return properties


def material(properties: dict[str, Any], kind: str, color: str) -> Any:
    if (name := f"{color} {kind}") not in bpy.data.materials:
        tree = bpy.data.materials.new(name).node_tree
        group = tree.nodes.new("ShaderNodeGroup")
        group.node_tree = bpy.data.node_groups[properties["materials"][kind]]
        group.inputs["Color"].default_value = (*(channel / 255 for channel in properties["colors"][color]), 1)
        tree.links.new(group.outputs["Shader"], tree.nodes["Material Output"].inputs["Surface"])
    return bpy.data.materials[name]


def arrange(scene: dict[str, Any], properties: dict[str, Any], nominal: dict[str, Any]) -> list[Any]:
    """Set the camera and lamps, and add the objects, which are returned."""
    camera, render = scene["camera"], bpy.context.scene.render
    if any(camera["target"]):
        raise SystemExit("the official scene aims its camera and lamps at one point, so the target must be the origin")
    render.resolution_x, render.resolution_y = camera["size"]
    bpy.data.objects["Camera"].location = camera["position"]
    lens = bpy.data.objects["Camera"].data
    lens.sensor_fit, lens.lens = "HORIZONTAL", lens.sensor_width * camera["intrinsics"][0][0] / camera["size"][0]
    for name, lamp in LAMPS.items():
        bpy.data.objects[lamp].location = scene.get("lights", {}).get(name, nominal[name])
    added = []
    for item in scene["objects"]:
        solid = bpy.data.objects[properties["shapes"][item["shape"]]].copy()
        solid.location, solid.scale = item["3d_coords"], item["half_extents"]
        solid.rotation_euler = (0, 0, item["rotation"])
        if not solid.material_slots:
            solid.data.materials.append(None)
        solid.material_slots[0].link = "OBJECT"
        solid.material_slots[0].material = material(properties, item["material"], item["color"])
        bpy.context.scene.collection.objects.link(solid)
        added.append(solid)
    return added


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", type=Path, help="a scene file written by sceneforge, in CLEVR's vocabulary")
    parser.add_argument("-o", "--output", type=Path, required=True, help="the folder for the images")
    parser.add_argument("--assets", type=Path, required=True, help="the official generator's data folder")
    parser.add_argument("--samples", type=int, default=4)
    parser.add_argument("--no-denoise", action="store_true")
    options = parser.parse_args()
    properties = load_assets(options.assets.resolve(), options.samples, not options.no_denoise)
    nominal = {name: tuple(bpy.data.objects[lamp].location) for name, lamp in LAMPS.items()}
    seconds = []
    for scene in json.loads(options.scenes.read_bytes())["scenes"]:
        start = time.perf_counter()
        added = arrange(scene, properties, nominal)
        bpy.context.scene.render.filepath = str(options.output.resolve() / Path(scene["image_filename"]).name)
        bpy.ops.render.render(write_still=True)
        for solid in added:
            bpy.data.objects.remove(solid)
        seconds.append(time.perf_counter() - start)
    print(json.dumps(seconds))


if __name__ == "__main__":
    main()
