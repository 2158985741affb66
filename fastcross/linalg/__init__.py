"""The shared mathematics: moments, bases, whitening, ridges and tolerances."""
