"""How likely each word is to be right, and what else it may have been."""
