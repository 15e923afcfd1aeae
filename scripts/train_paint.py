"""Train the shipped weights of `paint`, or the four image generators of the paper's table."""

import argparse
import json
from pathlib import Path

from sceneforge.photo.training import train_photo_network

# The style bank: objects that a model, shown the clearest of `fit`, judged single and whole.
STORED = """
0001TP_006930_209_203 0001TP_007200_375_208 0001TP_007350_339_213 0001TP_007410_325_210 0001TP_007530_34_138
0001TP_007980_165_184 0001TP_007980_9_217 0001TP_008100_309_210 0001TP_008280_77_159 0001TP_008310_164_182
0001TP_008370_199_185 0001TP_008400_56_143 0001TP_008460_290_212 0001TP_008460_93_163 0001TP_008490_265_213
0006R0_f01170_209_164 0006R0_f01410_75_171 0006R0_f02790_176_169 0006R0_f02820_182_170 0006R0_f02880_293_171
0006R0_f03120_55_160 0006R0_f03180_413_154 0006R0_f03270_354_170 0006R0_f03420_294_175 0006R0_f03450_189_170
0016E5_00390_145_155 0016E5_00420_68_121 0016E5_00630_0_158 0016E5_01350_364_168 0016E5_01440_347_171
0016E5_01590_325_170 0016E5_01620_305_166 0016E5_01710_305_160 0016E5_01860_34_166 0016E5_01890_328_172
0016E5_01920_104_183 0016E5_01920_140_170 0016E5_01920_1_127 0016E5_01920_320_173 0016E5_01950_296_167
0016E5_02130_68_173 0016E5_02220_324_184 0016E5_02250_349_179 0016E5_04590_26_167 0016E5_04980_23_180
0016E5_05040_356_174 0016E5_05130_94_165 0016E5_05160_325_166 0016E5_05190_39_153 0016E5_05250_350_170
0016E5_05370_40_173 0016E5_05400_345_167 0016E5_05430_35_173 0016E5_05550_358_165 0016E5_05550_56_171
0016E5_05880_72_151 0016E5_05940_15_125 0016E5_05970_329_167 0016E5_06150_434_156 0016E5_06180_23_158
0016E5_06330_308_165 0016E5_06480_316_166 0016E5_06510_114_151 0016E5_06510_295_174 0016E5_06840_433_139
0016E5_06930_11_165 0016E5_07410_11_156 0016E5_07530_87_179 0016E5_07590_385_146 0016E5_07620_411_155
0016E5_07650_22_130 0016E5_07710_123_138 0016E5_07710_328_173 0016E5_07800_305_178 0016E5_07860_186_157
0016E5_08610_399_167
"""

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("camvid", type=Path)
parser.add_argument("output", type=Path, help="receives one folder for each run")
parser.add_argument("--ablation", action="store_true")
arguments = parser.parse_args()

if arguments.ablation:
    runs = [("image", streams, "ablation", [f"streams={streams}"]) for streams in ("image", "layout", "concat", "two")]
else:
    runs = [(kind, kind, "slim", []) for kind in ("layout", "segmenter")]
    runs.append(("image", "image", "slim", [f"stored={json.dumps(STORED.split())}"]))
for kind, name, preset, overrides in runs:
    folder = arguments.output / name
    print(train_photo_network(kind, arguments.camvid, folder, preset=preset, overrides=overrides, split="fit").weights)
