"""The HTML report.

`page` fills the Jinja2 templates in ``data/``, which hold all of the markup. `answers` chooses the designs
that the page leads with, `sections` gives the templates their values, and `page_data` gives the page's
script what it draws.
"""
