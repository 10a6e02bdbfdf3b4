"""What `transform` emits, made from scores or codes. It knows nothing of networks."""
