"""Commands and applications. Heavy imports wait until a command needs them."""
