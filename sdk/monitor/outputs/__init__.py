"""The links to other machines. Each reads the cameras' status, and none is waited for."""
