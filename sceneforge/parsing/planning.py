"""How `parse`, `compress` and `edit` share many images out among their workers."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sceneforge.files import StrPath
from sceneforge.grammar import Grammar, load_grammar
from sceneforge.jobs import Compute
from sceneforge.parsing.parser import Parser, load_parser, weights_fingerprint

# Without --workers, so many images are parsed at a time, which keeps a run under 2 GB. They share the other cores.
_AT_ONCE, _AT_ONCE_WITH_TORCH = 8, 2
_GPU_BATCH = 16


@dataclass(frozen=True)
class ParsingPlan:
    """It travels to the workers, and each process loads the parser on first use."""

    grammar: Grammar | None
    weights: Path | None
    device: str | None
    compute: Compute
    threads: int  # For one image.
    batch: int  # The images that the network gets at a time.

    @classmethod
    def of(
        cls,
        count: int,
        grammar: Grammar | Path | str | None,
        weights: StrPath | None,
        device: str | None,
        compute: Compute,
    ) -> "ParsingPlan":
        """The plan for `count` images. Weights that cannot be used are refused here."""
        grammar, weights = (
            None if grammar is None else load_grammar(grammar),
            Path(weights).absolute() if weights else None,
        )
        parser = load_parser(weights, None if compute.scheduler else device, grammar)
        on_cpu = device.lower() == "cpu" if device else parser.on_cpu
        at_once = compute.workers or min(
            compute.cores, _AT_ONCE_WITH_TORCH if on_cpu and parser.uses_torch else _AT_ONCE
        )
        threads = compute.threads_each(min(count, at_once))
        if not compute.scheduler:
            compute = Compute(at_once, processes=on_cpu)
        return cls(grammar, weights, device, compute, threads, 1 if on_cpu else _GPU_BATCH)

    @property
    def parser(self) -> Parser:
        return load_parser(self.weights, self.device, self.grammar)

    @property
    def local_parser(self) -> Parser:
        """For the process that starts the run, which may lack the device that a cluster's workers have."""
        return load_parser(self.weights, None if self.compute.scheduler else self.device, self.grammar)

    @property
    def options(self) -> dict[str, Any]:
        """The keywords of `parse_image`, and of the functions that call it."""
        return {"grammar": self.grammar, "weights": self.weights, "device": self.device, "threads": self.threads}

    @property
    def settings(self) -> dict[str, Any]:
        """What a resumed job must match."""
        return {"rules": self.grammar and self.grammar.digest, "weights": weights_fingerprint(self.weights)}
