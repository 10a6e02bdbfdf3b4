"""What a user's pipeline is, where its attribute came from, and what it makes of some rows."""
