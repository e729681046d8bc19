"""What `tokenkiln serve` deploys."""
