"""Grammars: regular expressions and JSGF files, as automata that a search is held to."""
