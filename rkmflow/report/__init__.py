"""What runs and comparisons show their readers: HTML pages, console summaries, tables and figures."""
