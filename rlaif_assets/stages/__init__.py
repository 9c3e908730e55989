"""The assets' bodies, one to a file. `pipeline` joins them."""
