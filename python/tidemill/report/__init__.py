"""One HTML page about a model or an experiment, which `tidemill report` writes."""
