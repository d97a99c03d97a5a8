"""Private. Which array library runs the mathematics, and the few hot primitives."""
