"""A design as the files and commands of an engine, one module for each target."""
