"""Parsers for the lists, tables, score files and embedding files that users supply."""
