"""What a PLC should do with the first camera's registers: python examples/plc_reader.py HOST PORT [SECONDS]"""

import sys
import time

from pyModbusTCP.client import ModbusClient

CLEAR, MAP_VERSION, HEARTBEAT_TIMEOUT = 1, 1, 1.0

client = ModbusClient(sys.argv[1], int(sys.argv[2]), timeout=0.3)
end = time.monotonic() + float(sys.argv[3] if sys.argv[3:] else "inf")
heartbeat, beat_at, last = None, -float("inf"), None
while time.monotonic() < end:
    state, _, beat, _, _, version = client.read_holding_registers(0, 6) or [None] * 6
    if None not in (heartbeat, beat) and beat != heartbeat:
        beat_at = time.monotonic()
    heartbeat = beat
    # Only a clear that is still being renewed counts; no answer, an old answer and all zeros do not.
    may_run = state == CLEAR and version == MAP_VERSION and time.monotonic() - beat_at < HEARTBEAT_TIMEOUT
    if may_run != last:
        print("belt may run" if (last := may_run) else "stop the belt", flush=True)
    time.sleep(0.1)
