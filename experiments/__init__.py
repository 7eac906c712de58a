"""Runs the questions in conf/experiment/, and writes their tables and figures."""
