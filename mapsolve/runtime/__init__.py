"""What engines report to: models with their best assignments and bounds, and the limits of a solve."""
