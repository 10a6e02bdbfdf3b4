"""From a stated requirement to a decision that is proven to meet it."""
