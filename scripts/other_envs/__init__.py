"""The tables of docs/other-envs.md."""
