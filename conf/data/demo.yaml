path: null  # a manifest, table, folder, lhotse cuts or hf:NAME:SPLIT; null is the synthetic demo clips
limit: null  # take only so many rows
group_by: null  # a key such as speaker; the rows that share its value are decoded in their order
batch_size: 16
batch_seconds: 120  # the most audio in a pass of the encoder, padding included
