"""Trials under Tune."""
