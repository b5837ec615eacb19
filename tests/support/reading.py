"""Writes small tables, and reads them back."""

from hedgerow.tables import ReadOptions, read_table


def write(folder, files):
    """`files` has each path's lines, separated by bars."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text.replace("|", "\n") + "\n", encoding="utf-8")
    return folder


def read(folder, text, options=None, **how):
    return read_table(write(folder, {"t.csv": text}) / "t.csv", None, options, ReadOptions(**how))
