"""The layers and caches that several families share."""
