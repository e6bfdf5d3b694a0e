"""Find expanding shells of neutral hydrogen in 21 cm data cubes."""

__version__ = "0.1.0"
