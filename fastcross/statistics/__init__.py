"""The mathematics, in NumPy and LAPACK. A Gaussian model is a function of `Moments`."""
