"""A sweep as tables and figures: one document, and a writer for each format."""
