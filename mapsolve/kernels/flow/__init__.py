"""Maximum flow, and the moves and bounds that it gives."""
