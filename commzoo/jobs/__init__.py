"""What users ask for, as plain calls that join the parts. Each command has one module here."""
