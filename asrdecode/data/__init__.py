"""Manifests, transcripts and audio."""
