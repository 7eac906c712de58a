"""The policies of the attempt loop: when a clip is searched again, and what is kept."""
