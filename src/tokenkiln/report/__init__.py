"""report.html: one page, with no script and no network, that shows what a run made."""
