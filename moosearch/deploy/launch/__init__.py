"""The commands that serve a design, with every setting that its numbers assume."""
