"""Works out how to read a run that has no contract yet."""
