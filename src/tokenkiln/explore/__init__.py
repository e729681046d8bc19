"""`tokenkiln explore`: an output's rows, measures and cuts, as pages on loopback."""
