"""Messages, findings, parameters and threads."""
