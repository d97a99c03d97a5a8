"""Private. Training on several cores, and on several machines."""
