"""The paper's model. This is the only layer that imports torch and skorch."""
