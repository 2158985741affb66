"""How far apart classes are, and the errors that follow."""
