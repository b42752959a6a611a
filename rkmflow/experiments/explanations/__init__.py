"""What each original column and view does for a fitted model: importance and reasons."""
