"""From logs to scaled windows."""
