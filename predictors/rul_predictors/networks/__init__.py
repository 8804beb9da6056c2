"""The networks. Each maps windows (B, T, U) and context (B, C) to the target (B,)."""
