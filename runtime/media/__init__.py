"""Reading, writing and drawing on pictures and video. The models themselves import none of this."""
