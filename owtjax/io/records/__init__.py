"""Users' tables: measured records in any supported file format, and tables of cases.

`record.read_record` runs four steps:

1. `sources` selects the reader for the file format, which returns a `columns.RawTable`.
2. `time_column` removes the time column from the table and converts it to seconds.
3. `channels` converts the other columns to float64 channels.
4. `time_span`, `time_grid` and `decimation` put the selected rows on a regular time grid.
"""
