"""Decoding audio as it arrives, for CTC and transducer models."""
