"""Running a search's steps, eagerly or from CUDA graphs."""
