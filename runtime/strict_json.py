"""JSON that any parser accepts."""

from __future__ import annotations

import json
from typing import Any


def to_json(metrics: Any) -> str:
    """NaN and infinity become null."""
    return json.dumps(json.loads(json.dumps(metrics, default=str), parse_constant=lambda _: None))
