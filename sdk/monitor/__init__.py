"""From camera to PLC. The logic (`belt`, `horizon`, `steering`, `watch`) is pure, and is told the time."""
