checkpoint: ???  # any CTC checkpoint of transformers, such as HuBERT, WavLM, wav2vec2-bert or MMS
revision: null  # of a Hugging Face id: a branch, a tag or a commit
language: null  # MMS: the adapter to load
