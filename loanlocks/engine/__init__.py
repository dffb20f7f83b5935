"""The only code that writes a lock row.

One rule keeps it safe at every isolation level: no statement waits for a row that another
transaction has pinned. It skips the row, or gives up at once, and any waiting is a loop in Python
with a deadline. See `waiting`.
"""
