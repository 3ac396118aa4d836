"""From a report to what people read."""

from perfgate.render.escape import text
from perfgate.render.files import write_report
from perfgate.render.markdown import environment, render_markdown
from perfgate.render.summary import render_summary
from perfgate.render.wording import headline, why
