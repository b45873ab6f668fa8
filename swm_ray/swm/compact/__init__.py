"""A few dozen numbers a frame, and the small networks that work on them."""
