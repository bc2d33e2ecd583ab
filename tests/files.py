"""Looking at what a folder holds, as its user would."""


def visible_files(folder):
    """The content of each file that is not hidden, by its path from ``folder``."""
    paths = {path.relative_to(folder): path for path in folder.rglob("*") if path.is_file()}
    return {
        name.as_posix(): path.read_bytes()
        for name, path in paths.items()
        if not any(part.startswith(".") for part in name.parts)
    }


def edit(path):
    """Change a file, or make one, as a user might."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.write(b"\n# mine\n")
