"""Scores that join the acoustic score in every search. Needs torch alone."""
