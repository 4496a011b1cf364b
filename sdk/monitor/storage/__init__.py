"""The log folder: events, which are never dropped, and pictures, which may be."""
