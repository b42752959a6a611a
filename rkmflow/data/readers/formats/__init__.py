"""One reader for each format. Each gives tables or named variables, and knows nothing of labels or views."""
