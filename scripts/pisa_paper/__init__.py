"""The experiments of the PISA paper, and those that it lacks. Run `python -m scripts.pisa_paper`."""
