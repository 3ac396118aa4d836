"""The history as a static site, which opens from a folder or from any web server."""

from perfgate.render.dashboard.links import web_address
from perfgate.render.dashboard.overview import ancestry_warning
from perfgate.render.dashboard.site import write_site

__all__ = ["ancestry_warning", "web_address", "write_site"]
