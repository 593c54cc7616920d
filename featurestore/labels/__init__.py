"""Subjects and labels, from a sheet, from file names, or from both."""
