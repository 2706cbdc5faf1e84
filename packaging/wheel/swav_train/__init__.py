"""The programs of swav-train, and the launcher that chooses one. There is no Python API."""
