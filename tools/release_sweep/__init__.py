"""Tries the releases of the catalog as a user would. Run by tools/sweep."""
