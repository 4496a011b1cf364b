"""Checking a box: its drivers and libraries, and how it holds up under load."""
