"""`Environment`: the settings that a group of datasets shares."""
