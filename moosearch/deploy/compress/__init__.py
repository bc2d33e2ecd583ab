"""`compress`: from a checkpoint to a measured, smaller model in one command.

`request` turns its arguments into picks, and `forecast` says what the work will take. `compress` runs the
steps. `compressed` is the result with its sentences, and `model_card` writes that for the folder.
"""
