"""The report's matplotlib figures. Each `plot_*` function returns its figures by file stem."""
