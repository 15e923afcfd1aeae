"""The paper's claim at an equal, short budget: its refiner with the two outermost skips pruned, and with all skips.

    python scripts/refiner_ablation.py TRAINING_DATA CHECK_DATA WORK_FOLDER [--steps N] [--width N] [--seed S]

Both runs have the paper's nine channels, 256x256 canvas and GAN plus L1 loss, and see the same batches.
"""

import argparse
from pathlib import Path

from sceneforge.evaluation.refiner import evaluate_refiner
from sceneforge.refiner import train_refiner


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("training", "check", "folder"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--steps", type=int, default=1200)
    parser.add_argument("--width", type=int, default=16)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    shared = [
        f"network.width={options.width}",
        f"critic_width={options.width // 2}",
        "rate=0.002",
        f"schedule.steps={options.steps}",
        f"schedule.seed={options.seed}",
        "schedule.batch_size=2",
    ]
    rows = ["| Skips | PSNR | SSIM | PSNR inside the masks | Mask IoU |", "|---|---|---|---|---|"]
    for name, pruned in (("pruned", 2), ("all", 0)):
        overrides = [*shared, f"network.pruned_skips={pruned}"]
        run = train_refiner(options.training, options.folder / name, preset="paper", overrides=overrides)
        report = evaluate_refiner(options.check, weights=run.weights, progress=False)
        figures = (
            f"{report.psnr_db:.2f} dB | {report.ssim:.4f} | {report.object_psnr_db:.2f} dB | {report.mask_iou:.3f}"
        )
        rows.append(f"| {name} | {figures} |")
    print("\n".join(rows))


if __name__ == "__main__":
    main()
