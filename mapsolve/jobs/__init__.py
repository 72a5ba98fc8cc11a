"""Many solves at once: batches, pools of workers, and the files that let them resume."""
