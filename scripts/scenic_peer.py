"""Time Scenic on a layout problem. Needs only `pip install scenic`, so it can run in an environment of its own.

Usage: scenic_peer.py SECONDS OBJECTS,MARGIN,RELATIONS... For each case, prints the scenes found and the seconds taken.
"""

import sys
import time

import scenic
from scenic.core.distributions import RejectionException

# Plain numbers instead of Scenic's objects, whose mesh collision tests would only slow it down.
PROGRAM = """
objects, margin, relations = {}
things = [(Range(-3, 3), Range(-3, 3), Discrete({{0.35: 0.54, 0.7: 0.46}})) for _ in range(objects)]
param layout = things
for i in range(objects):
    for j in range(i):
        (x, y, r), (u, v, s) = things[i], things[j]
        if j == i - 1 and j < relations:
            require (x - u) * 0.65631 + (y - v) * 0.75449 > 0.2
        require (x - u) ** 2 + (y - v) ** 2 >= (r + s + 0.25) ** 2
        if margin:
            require abs((x - u) * 0.65631 + (y - v) * 0.75449) >= margin
            require abs((x - u) * 0.75449 - (y - v) * 0.65631) >= margin
"""


def main() -> None:
    seconds, *cases = sys.argv[1:]
    for case in cases:
        scenario = scenic.scenarioFromString(PROGRAM.format(case))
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
