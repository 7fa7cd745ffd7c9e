"""Pipeline and job files, read into the core model with the file and line of everything."""
