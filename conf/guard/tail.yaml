_target_: asrdecode.TailGuard
min_copies: 3
min_tokens: 12  # that the copies span in all
