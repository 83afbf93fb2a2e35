"""Playing explore: probes, batches and assessments."""
