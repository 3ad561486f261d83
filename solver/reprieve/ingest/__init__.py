"""Files and parsed objects to models."""
