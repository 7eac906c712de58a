"""Runs the questions in asrdecode/conf/experiment/, and writes their tables and figures."""
