"""From a table as users have it to numbers: its columns, its labels and its repeated rows."""
