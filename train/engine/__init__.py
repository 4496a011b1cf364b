"""What every training run shares: the loop, its checkpoints, its processes and its folder."""
