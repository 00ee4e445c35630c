"""The experiments of docs/team-results.md."""
