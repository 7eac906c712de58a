path: null  # a manifest, table, folder, lhotse cuts or hf:NAME:SPLIT; null is the synthetic demo clips
limit: null  # take only so many rows
batch_size: 16
batch_seconds: 120  # the most audio in a pass of the encoder, padding included
