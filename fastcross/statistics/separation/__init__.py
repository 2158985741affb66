"""How far apart Gaussian classes are, and what that says of the error."""
