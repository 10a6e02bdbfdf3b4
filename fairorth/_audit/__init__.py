"""The audit: measurements, findings in words, and their rendering."""
