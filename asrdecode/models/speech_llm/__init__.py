"""Speech LLMs: Qwen3-ASR and Granite Speech."""
