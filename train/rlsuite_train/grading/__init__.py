"""Grading anybody's run, model file or table, without running their code."""
