"""Watch a belt from Python, and print each change: python examples/conveyor.py MODEL SOURCE [SECONDS]"""

import sys
import time

from sdk.monitor.config import Config
from sdk.monitor.service import Monitor

camera = {"name": "belt", "model": sys.argv[1], "source": sys.argv[2]}
end, last = time.monotonic() + float(sys.argv[3] if sys.argv[3:] else "inf"), None
with Monitor(Config(camera=[camera], page={"enabled": False})) as monitor:
    while time.monotonic() < end:
        status = monitor.cameras[0].status()
        if (now := (status.state.name, status.reason, status.latched)) != last:
            print(*(last := now))
        time.sleep(0.04)
