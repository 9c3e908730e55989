"""Standard DPO on `{prompt, chosen, rejected}` rows. Nothing here knows of judges."""
