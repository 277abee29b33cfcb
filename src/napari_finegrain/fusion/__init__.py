"""Re-scans, simulated or delivered, and the fused map."""
