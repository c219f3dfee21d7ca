"""Files, frames and workbooks to the bars of each series."""
