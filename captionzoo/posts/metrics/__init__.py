"""Measuring posts, and the judges of their voice."""
