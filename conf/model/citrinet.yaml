checkpoint: nvidia/stt_en_citrinet_1024_gamma_0_25  # needs the nemo extra
revision: null  # of a Hugging Face id: a branch, a tag or a commit
language: null  # a multilingual checkpoint is held to it; null is each row's lang
