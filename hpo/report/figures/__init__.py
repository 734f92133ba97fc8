"""The report's plotly figures, as plain dictionaries: validating 5,000 trials would take longer."""
