"""Photos, annotations and video, as people save them."""
