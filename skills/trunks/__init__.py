"""Trunks are the networks inside heads. Each maps a noisy chunk and a condition to a chunk."""
