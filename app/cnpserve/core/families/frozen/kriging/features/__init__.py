"""Statistics of a grid's cells, with no weights, that version 1's decoders take as inputs.

Training and serving share this code. The numbers that scale and shift a feature only bring it to a
size of about 1; the weights depend on them all the same, so none may change.
"""
