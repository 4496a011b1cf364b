"""Print how much of each frame is coal: python examples/coal_share.py MODEL VIDEO"""

import sys

import cv2

from runtime import Segmenter

camera = cv2.VideoCapture(sys.argv[2])
with Segmenter(sys.argv[1], deadline_ms=40) as segmenter:
    coal = segmenter.classes.index("coal")
    while (frame := camera.read()[1]) is not None:
        result = segmenter(frame)
        print(f"{(result.mask == coal).mean():.0%} coal" if result.status == "ok" else f"unknown: {result.status}")
