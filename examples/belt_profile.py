"""Print a belt's figures once a second of a video: python examples/belt_profile.py MODEL VIDEO [BELT_WIDTH_MM]"""

import sys

import cv2

from runtime import Segmenter
from sdk.monitor.profile import Belt, RecentGangue

video = cv2.VideoCapture(sys.argv[2])
fps, recent, index = video.get(cv2.CAP_PROP_FPS), RecentGangue(minutes=5), 0
with Segmenter(sys.argv[1]) as segmenter:
    belt = Belt(segmenter.classes, width_mm=float(sys.argv[3]) if sys.argv[3:] else None)
    while (frame := video.read()[1]) is not None:
        profile = belt.profile(segmenter(frame).mask)
        if belt.position is None and profile.width > 0:  # the first frame that shows both edges
            belt.position = profile.centre_by_row
        gangue = recent.update(index / fps, profile)
        if index % round(fps) == 0:
            sizes = f"drift {profile.drift:.3g}, largest lump {profile.lump_size:.3g} ({profile.unit})"
            print(f"{index / fps:.0f} s: {sizes}, load {profile.load:.0%}, gangue {gangue:.0%}")
        index += 1
