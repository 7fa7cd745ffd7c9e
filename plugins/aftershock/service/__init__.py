"""The answers that the commands and the API share."""
