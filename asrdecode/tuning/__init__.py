"""From named methods to a table: values chosen on a dev set, and reported on a test set."""
