"""Lightning callbacks. A callback with `is_read_only = True` changes no weight, and is not part of a stage key."""
