"""Task code and sample data for the example pipelines."""
