"""The balanced codebook: cells that hold the same share of every group."""
