"""Cuts an engine's work into chunks of about equal time."""

import math
import time

from dopatorch.engine.program import Engine, Phase, Sink

CHUNK_SECONDS = 0.25  # long enough to hide Python's share, short enough to stop promptly


class Paced:
    """Sizes each chunk by the speed of the last one."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.speed = 0.0
        """Steps per second, of all learners together."""
        self.running = 0
        """The number of learners that this speed was measured with."""

    def advance(self, sink: Sink | None, steps_left: float = math.nan, steps: int | None = None) -> None:
        """Run one chunk, or exactly `steps`. `steps_left` estimates the work of the whole run from here."""
        running = int((self.engine.program.phase != Phase.STOPPED).sum())
        if steps is None:
            sharing = max(running, self.running) if self.engine.side_by_side else running
            steps = max(1, int(self.speed * CHUNK_SECONDS / sharing))
            if self.speed:
                self.engine.tune(steps, steps_left / self.speed, sink)
        start = time.perf_counter()
        taken = self.engine.advance(steps, sink)
        are_stragglers = self.engine.side_by_side and 2 * running < self.running  # who leave the card idle
        if taken and not are_stragglers:
            self.speed = taken / (time.perf_counter() - start)
            self.running = running
