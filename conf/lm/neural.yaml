# Each null weight is the model's default.
_target_: asrdecode.NeuralLM
path: distilbert/distilgpt2  # a causal LM: a Hugging Face id or a folder
weight: null
insertion_bonus: null  # for each token, or in rescoring each word; weight multiplies it
ilm_weight: null  # transducers: the share of the internal LM to subtract
mode: auto  # fuse, delayed or rescore; auto fuses if the LM has the model's tokens
context: 64  # the tokens that a fused LM sees
prompt: ""  # text that comes before each transcript; {key} stands for that key of the clip's row
