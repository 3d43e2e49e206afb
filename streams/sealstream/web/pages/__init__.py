"""A file for each page. A page is a blocking function from a visit to a response."""
