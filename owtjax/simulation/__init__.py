"""The case, and the parts coupled into one function of it."""
