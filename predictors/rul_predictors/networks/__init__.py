"""The networks. Each maps windows (B, T, U) and context (B, C) to a scaled RUL (B,)."""
