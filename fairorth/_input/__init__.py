"""The input layer: any table, target and attribute in, numeric arrays out."""
