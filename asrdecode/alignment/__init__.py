"""Word times for a known transcript, found with a recogniser."""
