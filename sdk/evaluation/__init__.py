"""Scoring a model on labelled data, through the same calls that control software makes."""
