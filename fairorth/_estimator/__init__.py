"""The transformer: a short outline over the input layer, the network and the codebook."""
