"""How the scientist reads results, fits rules to them and designs probes. It has no access to an episode."""
