"""Hub models behind the zoo's contracts."""
