"""A run on disk: its folder, its formats, and opening it again."""
