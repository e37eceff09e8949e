"""`jev-calibration sample`: picks the unlabelled cases that are most worth labelling."""
