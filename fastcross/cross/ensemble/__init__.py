"""The ensemble rule, and the members that reach the classes through the reference view."""
