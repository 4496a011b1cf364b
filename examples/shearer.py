"""A shearer's own loop around Segmenter: python examples/shearer.py MODEL VIDEO"""

import math
import sys
import time

import cv2

from runtime import Segmenter
from sdk.monitor.config import FaceConfig
from sdk.monitor.horizon import Seam
from sdk.monitor.steering import Steering

camera, steering = cv2.VideoCapture(sys.argv[2]), Steering(FaceConfig())
with Segmenter(sys.argv[1], deadline_ms=40) as segmenter:
    seam = Seam(segmenter.classes, coal=["coal"], rock=["rock"])
    while (frame := camera.read()[1]) is not None:
        result = segmenter(frame)
        advice = steering.update(time.monotonic(), seam.horizon(result.mask))
        if math.isnan(advice.roof):
            print(f"hold the drum: the roof is not visible (frame {result.status})")
        else:
            print(f"roof {advice.roof:.0f} floor {advice.floor:.0f} {advice.unit}")
