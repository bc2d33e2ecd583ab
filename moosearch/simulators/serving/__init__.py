"""Serving a language model: its work, the roofline that times it, and its memory."""
