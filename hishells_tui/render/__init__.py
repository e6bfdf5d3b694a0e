"""Arrays as text, for both front ends."""
