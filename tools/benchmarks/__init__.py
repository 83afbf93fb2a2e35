"""Measuring driftlab beside Inspect AI and a bare HTTP client. `docs/performance.md` gives the method."""
