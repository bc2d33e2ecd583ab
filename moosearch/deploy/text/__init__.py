"""The text that a model is calibrated and tested on.

`standalone_writer` has a model write text of its own, and `own_text` runs it. `samples` mixes that with the
user's text, keeps some back, and holds the unlike text on which every gain is also stated.
"""
