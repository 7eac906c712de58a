"""N-gram language models: their files, their tensors, and how to estimate them."""
