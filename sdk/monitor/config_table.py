"""What every table of the monitor's config is made of."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo


def beside_config(path: Path, info: ValidationInfo) -> Path:
    return (info.context or Path()) / os.path.expanduser(path)  # noqa: PTH111 (pathlib's raises on an unknown user)


Place = Annotated[Path, AfterValidator(beside_config)]
Positive = Annotated[float, Field(gt=0)]
Port = Annotated[int, Field(ge=1, le=65535)]
Share = Annotated[float, Field(ge=0, le=1)]


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, hide_input_in_errors=True)
