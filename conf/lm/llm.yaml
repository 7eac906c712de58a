# A causal LM with any tokenizer, in the search by delayed fusion. Each null weight is the default.
_target_: asrdecode.NeuralLM
path: HuggingFaceTB/SmolLM2-135M  # a Hugging Face id or a folder
weight: null
insertion_bonus: null  # for each word; weight multiplies it
mode: delayed  # or rescore
prompt: ""  # text that comes before each transcript; {key} stands for that key of the clip's row
