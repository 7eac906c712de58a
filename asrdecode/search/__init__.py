"""The CTC, transducer and attention searches. Needs torch alone."""
