"""The one door for input: rows, schemas, labels, pairing and row sources."""
