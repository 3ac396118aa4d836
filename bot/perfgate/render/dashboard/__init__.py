"""The history as a static site, which opens from a folder or from any web server."""
