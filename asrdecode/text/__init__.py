"""Languages, scripts, folding, normalisers, and the way from tokens to words."""
