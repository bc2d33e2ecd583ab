"""The sentences of an answer, of a refusal and of a run's notes, written from typed values.

They lie beneath `views`, because a design's ``repr``, its JSON and the message of `NoDesignError` need them
too. The terminal and the report arrange these same sentences.
"""
