"""Correcting scenes whose derivations were weighted without regard to crowding.

Given conditions, a derivation weighs as much as its layouts are likely to meet them. Each scene is the state of an
independence Metropolis-Hastings chain. A rival is a fresh scene on which the conditions are imposed step by step, and
the work that this takes is an unbiased estimate of its weight. The first state's comes from releasing them.
"""

from sceneforge.grammar.batch import Batch
from sceneforge.grammar.chain import run_chains
from sceneforge.grammar.clauses import Clauses
from sceneforge.grammar.conditional import derive_where
from sceneforge.grammar.derive import draw_views
from sceneforge.grammar.records import IMPOSE, RELEASE


def challenge(batch: Batch, clauses: Clauses, rivals: int, sweeps: int, tries: int) -> int:
    """Let so many rivals try to replace each scene, all of which meet the conditions. Returns how many did."""
    best, scenes, everyone = [array.copy() for array in batch.arrays], batch.scenes, batch.everyone
    scratch, wins = batch.scratch(clauses.rows), 0
    run_chains(batch.law, batch.arrays, scratch, everyone, 3 * sweeps, False, RELEASE)
    scenes["to_beat"] = scenes["surprise"]
    for _ in range(rivals):
        draw_views(batch.law, scenes, everyone)
        derive_where(batch, everyone, clauses, tries, blind=True)
        batch.settle(batch.placed(everyone), sweeps // 3)
        run_chains(batch.law, batch.arrays, scratch, batch.placed(everyone), 3 * sweeps, False, IMPOSE)
        won = batch.placed(everyone)
        scenes["to_beat"][won], wins = scenes["surprise"][won], wins + len(won)
        for kept, array in zip(best, batch.arrays, strict=True):
            kept[won] = array[won]
    batch.scenes, batch.paths, batch.items, batch.links = best
    return wins
