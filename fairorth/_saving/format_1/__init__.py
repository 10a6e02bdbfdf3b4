"""What only models saved in format 1 need: their upgrade, and the way their cells work."""
