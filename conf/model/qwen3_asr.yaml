checkpoint: Qwen/Qwen3-ASR-1.7B-hf
revision: null  # of a Hugging Face id: a branch, a tag or a commit
language: null  # each row's lang, or else detected; a list limits that
context: null  # its system prompt, such as names or the topic
