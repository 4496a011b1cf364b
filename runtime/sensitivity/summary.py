"""What an inspector catches, in plain words and as a table."""

from __future__ import annotations

from runtime.sensitivity.pieces import KINDS, TONES, Piece
from runtime.sensitivity.trial import CAUGHT_SHARE, Trial


def describe_catches(trial: Trial, threshold: float) -> list[str]:
    shares = trial.caught(threshold)
    caught = [piece for piece, share in shares.items() if share >= CAUGHT_SHARE]
    overall = trial.share_caught(threshold)
    lines = [f"It catches {overall:.0%} of the test objects drawn on normal frames, at a threshold of {threshold:.3g}."]
    if caught:
        kind = caught[0].kind  # the pieces are in order of size
        tones = " or ".join(piece.tone for piece in caught if piece.kind == kind)
        lines.append(f"The smallest that it catches is a {tones} {kind}, {_size(kind)} of the belt's width.")
    if missed := [f"{piece} ({share:.0%})" for piece, share in shares.items() if share < CAUGHT_SHARE]:
        lines.append(f"Do not rely on it for these, caught under {CAUGHT_SHARE:.0%} of the time: {', '.join(missed)}.")
    return lines


def catch_table(trial: Trial, threshold: float) -> list[tuple[str, ...]]:
    shares = trial.caught(threshold)
    rows = [(kind, _size(kind), *(f"{shares[Piece(kind, tone)]:.0%}" for tone in TONES)) for kind in KINDS]
    return [("test object", "size, of the belt's width", *TONES), *rows]


def _size(kind: str) -> str:
    return f"{100 * KINDS[kind].length:.3g} x {100 * KINDS[kind].thickness:.3g} %"
