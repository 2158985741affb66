"""The table of jobs and peers, one module per topic."""
