"""Worlds, the batch that steps them, adapters and pictures. Nothing here imports torch."""
