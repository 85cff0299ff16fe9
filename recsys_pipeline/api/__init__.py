"""What Python users call, and what the commands are thin layers over."""
