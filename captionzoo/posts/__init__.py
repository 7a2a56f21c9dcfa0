"""The post job."""
