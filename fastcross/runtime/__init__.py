"""The process: settings, threads, memory, progress, and checks of plain arguments."""
