"""Time Scenic on a layout problem. Needs only `pip install scenic`, so it can run in an environment of its own.

Usage: scenic_peer.py OBJECTS MARGIN RELATIONS SECONDS. Prints the number of scenes found, and the seconds taken.
"""

import sys
import time
from itertools import combinations

import scenic
from scenic.core.distributions import RejectionException

RIGHT = (0.65631, 0.75449)


def program(objects: int, margin: float, relations: int) -> str:
    """Plain numbers instead of Scenic's objects, whose mesh collision tests would only slow it down."""
    lines = []
    for i in range(objects):
        lines += [f"x{i} = Range(-3, 3)", f"y{i} = Range(-3, 3)", f"r{i} = Discrete({{0.35: 0.54, 0.7: 0.46}})"]
        lines += [f"param object{i} = (x{i}, y{i}, r{i})"]
    along = "((x{0} - x{1}) * {2} + (y{0} - y{1}) * {3})".format
    for i in range(relations):
        lines.append(f"require {along(i + 1, i, *RIGHT)} > 0.2")
    for i, j in combinations(range(objects), 2):
        lines.append(f"require (x{i} - x{j}) ** 2 + (y{i} - y{j}) ** 2 >= (r{i} + r{j} + 0.25) ** 2")
        if margin:
            lines.append(f"require abs({along(i, j, *RIGHT)}) >= {margin}")
            lines.append(f"require abs({along(i, j, RIGHT[1], -RIGHT[0])}) >= {margin}")
    return "\n".join(lines)


def main() -> None:
    objects, margin, relations, seconds = sys.argv[1:]
    scenario = scenic.scenarioFromString(program(int(objects), float(margin), int(relations)))
    found, start = 0, time.process_time()
    while time.process_time() - start < float(seconds):
        try:
            scenario.generate(maxIterations=200)
            found += 1
        except RejectionException:
            pass
    print(found, time.process_time() - start)


if __name__ == "__main__":
    main()
