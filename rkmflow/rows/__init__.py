"""Rows of several views, lazy or stored, and the checks, moments and folds that every layer shares."""
