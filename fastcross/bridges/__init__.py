"""Estimating the reference view from the measured one."""
