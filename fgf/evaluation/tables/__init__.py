"""Builders of the result tables. Each returns a DataFrame with the columns of one CSV file."""
