"""A camera over a conveyor. `watch` and what it imports are pure logic; `job` joins them to the model and the disk."""
