"""The belt's logic against a model of the physical belt. BELT_STEPS sets how many steps each property gets."""

import os
from collections import Counter

from physical_belt import TROUBLES, PhysicalBelt

STEPS, STEPS_OF_A_RUN = int(os.environ.get("BELT_STEPS", 100_000)), 2500


def runs(sound):
    for seed in range(STEPS // STEPS_OF_A_RUN):
        belt = PhysicalBelt(seed, sound)
        try:
            for _ in range(STEPS_OF_A_RUN):
                belt.step()
        except AssertionError as error:
            raise AssertionError(f"seed {seed}: {error}") from None
        yield seed, belt


def test_no_object_and_no_unwatched_belt_reaches_the_stop_point_under_clear():
    counts = sum((belt.counts for _, belt in runs(sound=False)), Counter())
    assert all(counts[name] for name in (*TROUBLES, "an object stopped", "unwatched belt stopped", "acknowledged"))
    assert counts["clear steps"] > STEPS / 2


def test_a_sound_stream_with_jitter_never_latches():
    for seed, belt in runs(sound=True):
        assert (seed, belt.logic.kinds) == (seed, [])
        assert belt.counts["clear steps"] > STEPS_OF_A_RUN - 15
