"""The command line, the live table and the HTML report."""
