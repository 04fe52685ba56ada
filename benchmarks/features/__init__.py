"""Structured terms and further responses, timed beside the peers that have them. Each file lists some `RACES`."""
