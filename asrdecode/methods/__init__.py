"""Methods that are built on a `Recognizer`, as a user's own would be."""
