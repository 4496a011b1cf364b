"""Live pictures: from a camera's packets to decoded frames."""
