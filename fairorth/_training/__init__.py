"""Train networks and run a user's module. Only this layer imports torch and skorch."""
