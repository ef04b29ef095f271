"""Python's and NumPy's arithmetic, expressed in the IR's fixed-width operators."""
