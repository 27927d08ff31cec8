"""CorDiS and the compatibility factors."""
