"""Runs the questions in experiments/, and writes their tables and figures."""
