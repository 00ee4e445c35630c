"""Copying a run to Weights & Biases.

A job uses `tracking`, which starts `uploader` as a separate process. Only that one imports W&B's client.
"""
