"""Plain, slow references. Nothing here imports fastcross."""
