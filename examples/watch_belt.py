"""Print every frame that is not clear: python examples/watch_belt.py MODEL VIDEO"""

import sys

import cv2

from runtime import Inspector

camera, count = cv2.VideoCapture(sys.argv[2]), 0
with Inspector(sys.argv[1], deadline_ms=40) as inspector:
    while (frame := camera.read()[1]) is not None:
        result, count = inspector(frame), count + 1
        if result.alarm:
            print(count, result.boxes.tolist() if result.status == "ok" else f"cannot see: {result.status}")
print(f"no more pictures after {count} frames, so the belt is no longer known to be clear")
