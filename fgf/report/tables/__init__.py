"""The formatted tables of the terminal and the report. This package does not import matplotlib."""
