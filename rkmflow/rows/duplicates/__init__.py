"""Finding the rows that are copies of one another, and telling them from rows that are equal by chance."""

from rkmflow.rows.duplicates.near import Columns, Copies, HashedRows, find_copies

__all__ = ["Columns", "Copies", "HashedRows", "find_copies"]
