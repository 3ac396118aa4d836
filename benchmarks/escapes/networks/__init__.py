"""Small networks of real architectures, and inputs like those that they get in use."""
