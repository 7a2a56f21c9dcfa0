"""Devices, precision, and the ways to run a model: compiled by XLA, or converted to a program."""
