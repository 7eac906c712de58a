checkpoint: nvidia/stt_en_citrinet_1024_gamma_0_25  # needs the nemo extra
language: null  # not used: the model takes no language
